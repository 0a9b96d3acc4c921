#include "core/text/grammar/gbnf_reader.h"

#include "core/base/utf8.h"
#include "core/text/grammar/pattern_scanner.h"
#include "core/text/whitespace.h"

namespace qwenrt::grammar {
namespace {

class GbnfReader {
public:
    explicit GbnfReader(std::string_view text) : scanner_(text, "the grammar") {}

    GbnfRules read() {
        GbnfRules rules;
        scanner_.skip(byte_order_mark);
        for (skip_space(); !scanner_.rest().empty();) {
            if (!scanner_.sees(name_bytes)) scanner_.reject("expected a rule's name");
            const std::string name(scanner_.take_while(name_bytes));
            skip_space();
            scanner_.expect("::=");
            rules[name] = choice();
        }
        return rules;
    }

private:
    using Kind = GbnfNode::Kind;

    void skip_space() {
        for (scanner_.take_while(whitespace); scanner_.sees("#"); scanner_.take_while(whitespace)) scanner_.skip_line();
    }

    [[nodiscard]] bool sees_next_rule() const {
        PatternScanner ahead = scanner_;
        ahead.take_while(name_bytes);
        ahead.take_while(whitespace);
        return ahead.skip("::=");
    }

    static GbnfNode unwrapped(GbnfNode node) {
        return node.parts.size() == 1 ? std::move(node.parts.front()) : std::move(node);
    }

    GbnfNode choice() {
        GbnfNode node{.kind = Kind::choice};
        for (bool has_more = true; has_more; has_more = scanner_.skip("|")) node.parts.push_back(sequence());
        return unwrapped(std::move(node));
    }

    GbnfNode sequence() {
        GbnfNode node{.kind = Kind::sequence};
        for (skip_space(); !scanner_.rest().empty() && !scanner_.sees("|)") && !sees_next_rule();) {
            node.parts.push_back(with_counts(atom()));
        }
        return unwrapped(std::move(node));
    }

    GbnfNode with_counts(GbnfNode body) {
        skip_space();
        const auto count = scanner_.count();
        if (!count) return body;
        const PatternScanner::Nesting nesting(scanner_);
        GbnfNode node{.kind = Kind::repeat, .count = *count};
        node.parts.push_back(std::move(body));
        return with_counts(std::move(node));
    }

    GbnfNode atom() {
        if (scanner_.sees(name_bytes))
            return {.kind = Kind::reference, .text = std::string(scanner_.take_while(name_bytes))};
        if (scanner_.sees("[")) return {.kind = Kind::characters, .characters = scanner_.characters()};
        if (scanner_.skip(".")) return {.kind = Kind::characters, .characters = CharacterSet::all()};
        if (scanner_.skip("\"")) return {.text = quoted()};
        if (scanner_.sees("<!")) scanner_.reject("tokens are not supported; quote their text", ErrorCode::unsupported);
        if (!scanner_.skip("(")) scanner_.reject("expected a name, a string, a class or a group");
        const PatternScanner::Nesting nesting(scanner_);
        GbnfNode group = choice();
        scanner_.expect(")");
        return group;
    }

    std::string quoted() {
        std::string text;
        while (!scanner_.skip("\"")) {
            const char32_t code = scanner_.character();
            if (CharacterSet(code, code).empty()) scanner_.reject("a surrogate is no character");
            append_utf8(text, code);
        }
        return text;
    }

    PatternScanner scanner_;
};

}  // namespace

GbnfRules read_gbnf(std::string_view text) { return GbnfReader(text).read(); }

}  // namespace qwenrt::grammar
