#include "core/text/grammar/rules.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/base/utf8.h"
#include "core/text/grammar/time_limit.h"

namespace qwenrt::grammar {
namespace {

constexpr std::size_t max_rule_bytes = 1 << 20;
constexpr char32_t first_surrogate = 0xD800;
constexpr char32_t last_surrogate = 0xDFFF;

std::string escaped_code(char32_t code) {
    const auto number = static_cast<unsigned>(code);
    return code > 0xFFFF ? fmt::format("\\U{:08X}", number) : fmt::format("\\u{:04X}", number);
}

// Only a negated class does xgrammar count quickly, and keep to well-formed UTF-8. A `mark` among the surrogates tells
// two classes apart without changing either.
Expression negated_class(const CharacterSet& characters, char32_t mark = first_surrogate) {
    Expression text = fmt::format("[^{}\\uD800-\\uDFFF", escaped_code(mark));
    const CharacterSet others = ~characters;
    for (const auto [first, last] : others.ranges()) text += escaped_code(first) + "-" + escaped_code(last);
    return text + "]";
}

void check_rule_bytes(std::size_t bytes) {
    check_time_limit();
    if (bytes <= max_rule_bytes) return;
    fail(ErrorCode::invalid_argument, "the grammar needs more than the limit of {} MiB of rules", max_rule_bytes >> 20);
}

}  // namespace

Expression literal(std::string_view text) {
    Expression quoted = "\"";
    for (const char byte : text) {
        if (byte == '"' || byte == '\\') quoted += '\\';
        quoted += static_cast<unsigned char>(byte) < ' ' ? escaped_code(byte) : std::string(1, byte);
    }
    return quoted + '"';
}

Expression one_character_of(const CharacterSet& characters) {
    if (characters.size() != 1) return characters.empty() ? "" : negated_class(characters);
    std::string text;
    append_utf8(text, characters.ranges().front().first);
    return literal(text);
}

Expression in_sequence(const std::vector<Expression>& parts) {
    if (std::ranges::any_of(parts, &Expression::empty)) return {};
    Expression sequence;
    for (const Expression& part : parts) sequence.append(sequence.empty() ? "" : " ").append(part);
    check_rule_bytes(sequence.size());
    return sequence;
}

Expression any_one_of(const std::vector<Expression>& choices) {
    Expression choice;
    int count = 0;
    for (const Expression& one : choices) {
        if (!one.empty()) choice.append(count++ == 0 ? "" : " | ").append(one);
        check_rule_bytes(choice.size());
    }
    return count > 1 ? fmt::format("({})", choice) : choice;
}

Expression Rules::add(const Expression& body) {
    if (body.empty() || (body.front() == 'r' && body.find(' ') == Expression::npos)) return body;
    const auto [entry, is_new] = names_.try_emplace(body);
    if (is_new) define(entry->second = declare(), body);
    return entry->second;
}

Expression Rules::add_recursive(Expression body) {
    const auto [entry, is_new] = names_.try_emplace(body);
    if (!is_new) return entry->second;
    entry->second = declare();
    constexpr std::string_view self = "self";
    for (std::size_t at = 0; (at = body.find(self)) != Expression::npos;) body.replace(at, self.size(), entry->second);
    define(entry->second, body);
    return entry->second;
}

Expression Rules::declare() { return fmt::format("r{}", rule_count_++); }

void Rules::define(const Expression& name, const Expression& body) {
    text_ += fmt::format("{} ::= {}\n", name, body.empty() ? negated_class({}) : body);
    check_rule_bytes(text_.size());
}

// xgrammar follows a long count with 128 parses at once, and so those are counted in blocks.
Expression Rules::repeated(const Expression& body, Count count) {
    constexpr int block_size = 64;
    const auto [min, max] = count;
    if (min > max) return {};
    if (body.empty() || max == 0) return min == 0 ? literal("") : "";
    if (count == Count{1, 1}) return body;
    if (count == Count{0, 1}) return any_one_of({body, literal("")});
    if (max == unbounded && min <= block_size) return fmt::format("({}){{{},}}", body, min);
    if (max <= block_size) return fmt::format("({}){{{},{}}}", body, min, max);

    const Expression one = add(body);
    const Expression block = add(repeated(one, {block_size, block_size}));
    const auto exactly = [&](int times) {
        const int blocks = times / block_size, rest = times % block_size;
        return in_sequence({repeated(block, {blocks, blocks}), repeated(one, {rest, rest})});
    };
    if (min == max) return exactly(min);
    if (min > 0) return in_sequence({exactly(min), repeated(one, {0, max == unbounded ? max : max - min})});
    const int blocks = max / block_size;
    return any_one_of({in_sequence({repeated(block, {0, blocks - 1}), repeated(one, {0, block_size - 1})}),
                       in_sequence({exactly(blocks * block_size), repeated(one, {0, max % block_size})})});
}

Expression Rules::free_text(const std::vector<std::string_view>& excluded, std::string_view tag,
                            const Expression& tagged, bool resumes) {
    Expression body = "TagDispatch(";
    if (!tag.empty()) body += fmt::format("({}, {}), ", literal(tag), add(tagged));
    body += fmt::format("loop_after_dispatch={}, excludes=(", resumes);
    for (const std::string_view text : excluded) body += literal(text) + ",";
    return add(body + "))");
}

Expression Rules::countable(const CharacterSet& plain, const Expression& escape) {
    if (escape.empty()) return negated_class(plain);
    const auto [entry, is_new] = countables_.try_emplace(negated_class(plain) + escape);
    if (!is_new) return entry->second;
    const auto mark = static_cast<char32_t>(first_surrogate + countables_.size());
    if (mark > last_surrogate) reject_rules("it has too many kinds of strings");
    entry->second = negated_class(plain, mark);
    const std::string name = stand_in_prefix + declare();
    define(name, entry->second + " | " + escape);
    stand_ins_.append(" ").append(name);
    return entry->second;
}

std::string Rules::finish(const Expression& root) const {
    // A choice that begins with an empty class keeps the stand-ins from being dropped as unused.
    const Expression unreached = stand_ins_.empty() ? "" : negated_class({}) + stand_ins_;
    return fmt::format("root ::= {}\n{}", any_one_of({root, unreached}), text_);
}

}  // namespace qwenrt::grammar
