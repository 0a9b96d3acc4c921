#include "core/text/grammar/gbnf_rules.h"

#include <algorithm>
#include <span>

#include "core/base/fail.h"
#include "core/text/grammar/gbnf_reader.h"
#include "core/text/grammar/time_limit.h"

namespace qwenrt::grammar {
namespace {

// Of a part that becomes an automaton, with the rules that it refers to. This also bounds the depth of its terms.
constexpr std::size_t max_regular_size = 512;

// Writes `name ::= a name | b` as `a* b`, and `name ::= (a name)?` as `a*`, which may become automata.
void remove_tail_recursion(const std::string& name, GbnfNode& body) {
    using enum GbnfNode::Kind;
    const bool is_optional = body.kind == repeat && body.count == Count{0, 1};
    if (body.kind != choice && !is_optional) return;
    GbnfNode loops{.kind = choice}, exits{.kind = choice};
    if (is_optional) exits.parts.emplace_back();
    for (GbnfNode part : body.parts) {
        const bool recurs = part.kind == sequence && !part.parts.empty() && part.parts.back().kind == reference &&
                            part.parts.back().text == name;
        if (recurs) part.parts.pop_back();
        (recurs ? loops : exits).parts.push_back(std::move(part));
    }
    if (loops.parts.empty() || exits.parts.empty()) return;
    body = {.kind = sequence, .parts = {{.kind = repeat, .parts = {std::move(loops)}}, std::move(exits)}};
}

// Where a rule may end within a token, each mask must try that token anew. A rule for one character of a string makes
// that the whole vocabulary, at 50 ms a mask. So each part that has a wide class and no recursion becomes an automaton.
class GbnfWriter {
public:
    GbnfWriter(Rules& rules, std::string_view text)
        : rules_(rules), languages_(rules.languages), source_(read_gbnf(text)) {
        for (auto& [name, body] : source_) remove_tail_recursion(name, body);
    }

    Expression write() {
        if (const auto whole = automaton({&body_of("root"), 1}, end_of_answer); whole && !whole->empty()) return *whole;
        const Expression root = name_of("root");
        while (!unwritten_.empty()) {
            const std::string name = std::move(unwritten_.back());
            unwritten_.pop_back();
            rules_.define(names_[name], expression(body_of(name)));
        }
        return in_sequence({root, literal(end_of_answer)});
    }

private:
    using Kind = GbnfNode::Kind;
    using Nodes = std::span<const GbnfNode>;

    struct Survey {
        std::size_t size = 0;
        bool has_wide_class = false;
        [[nodiscard]] bool is_regular() const { return size <= max_regular_size; }
    };

    [[nodiscard]] const GbnfNode& body_of(const std::string& name) const {
        const auto found = source_.find(name);
        if (found == source_.end()) fail(ErrorCode::invalid_argument, "the grammar has no rule named {:.100}", name);
        return found->second;
    }

    Expression name_of(const std::string& name) {
        const auto [entry, is_new] = names_.try_emplace(name);
        if (!is_new) return entry->second;
        unwritten_.push_back(name);
        return entry->second = rules_.declare();
    }

    // Recursion exceeds any size.
    void survey(const GbnfNode& node, Survey& total) const {
        check_time_limit();
        total.size += 1 + (node.kind == Kind::text ? node.text.size() : 0);
        total.has_wide_class = total.has_wide_class || node.characters.size() > 16;
        for (const GbnfNode& part : node.kind == Kind::reference ? Nodes(&body_of(node.text), 1) : node.parts) {
            if (!total.is_regular()) return;
            survey(part, total);
        }
    }

    Language language_of(Nodes sequence) {
        Language rest = Language::empty;
        for (auto node = sequence.rbegin(); node != sequence.rend(); ++node)
            rest = languages_.concatenation(language_of(*node), rest);
        return rest;
    }

    Language language_of(const GbnfNode& node) {
        if (node.kind == Kind::characters) return languages_.run(node.characters);
        if (node.kind == Kind::reference) return language_of(body_of(node.text));
        if (node.kind == Kind::sequence) return language_of(node.parts);
        if (node.kind == Kind::repeat) return languages_.repeat(language_of(node.parts), node.count);
        if (node.kind == Kind::text) return languages_.text(node.text);
        std::vector<Language> choices;
        for (const GbnfNode& part : node.parts) choices.push_back(language_of(part));
        return languages_.any_of(choices);
    }

    std::optional<Expression> automaton(Nodes sequence, std::string_view ending = {}) {
        Survey total;
        for (const GbnfNode& node : sequence) survey(node, total);
        if (!total.is_regular() || !total.has_wide_class) return std::nullopt;
        return rules_.automaton(language_of(sequence), {.ending = ending}, {.is_great = false});
    }

    // Takes the longest regular start of `nodes`, or else the first one.
    Expression take_start(Nodes& nodes) {
        std::size_t count = 0;
        for (Survey more; count < nodes.size(); ++count) {
            survey(nodes[count], more);
            if (!more.is_regular()) break;
        }
        const Nodes start = nodes.first(std::max<std::size_t>(count, 1));
        nodes = nodes.subspan(start.size());
        if (const auto whole = automaton(start)) return *whole;
        std::vector<Expression> parts;
        for (const GbnfNode& node : start) parts.push_back(as_written(node));
        return in_sequence(parts);
    }

    Expression sequence(Nodes nodes) {
        std::vector<Expression> parts;
        while (!nodes.empty()) parts.push_back(take_start(nodes));
        return parts.empty() ? literal("") : in_sequence(parts);
    }

    Expression expression(const GbnfNode& node) { return sequence({&node, 1}); }

    Expression as_written(const GbnfNode& node) {
        if (node.kind == Kind::text) return literal(node.text);
        if (node.kind == Kind::characters) return one_character_of(node.characters);
        if (node.kind == Kind::reference) return name_of(node.text);
        if (node.kind == Kind::sequence) return sequence(node.parts);
        if (node.kind == Kind::repeat) {
            const GbnfNode& body = node.parts.front();
            return rules_.repeated(body.kind == Kind::characters ? as_written(body) : expression(body), node.count);
        }
        std::vector<Expression> choices;
        for (const GbnfNode& part : node.parts) choices.push_back(expression(part));
        return any_one_of(choices);
    }

    Rules& rules_;
    Languages& languages_;
    GbnfRules source_;
    std::map<std::string, Expression> names_;
    std::vector<std::string> unwritten_;
};

}  // namespace

Expression gbnf_rules(Rules& rules, std::string_view text) { return GbnfWriter(rules, text).write(); }

}  // namespace qwenrt::grammar
