// Writes xgrammar's EBNF.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "core/text/grammar/languages.h"

namespace qwenrt::grammar {

// A rule's name, or a part of its body. An empty one matches nothing, not even the empty text.
using Expression = std::string;

Expression literal(std::string_view text);
Expression one_character_of(const CharacterSet& characters);
Expression in_sequence(const std::vector<Expression>& parts);
Expression any_one_of(const std::vector<Expression>& choices);

// xgrammar counts quickly only up to a known character. So regexes and GBNF end with this one, which no token has.
inline constexpr std::string_view end_of_answer{"\0", 1};

// How a language's texts are written.
struct Spelling {
    bool has_json_escapes = false;
    std::string_view ending = {};  // follows the text
    auto operator<=>(const Spelling&) const = default;
};

// How much an automaton's masks may cost, and what may be left out to make them cheaper.
struct Effort {
    bool is_great = true;               // seconds on a large vocabulary, and not just one
    int kept_length = unbounded;        // longer texts may be lost
    int kept_before_count = unbounded;  // as may those with more before a count that takes the rest
    auto operator<=>(const Effort&) const = default;
};

class Rules {
public:
    // The name of a rule with this body. Equal bodies share one, and so its masks.
    Expression add(const Expression& body);
    // The same, where the word "self" stands for the rule.
    Expression add_recursive(Expression body);
    // For a rule that is used before it is defined.
    Expression declare();
    void define(const Expression& name, const Expression& body);

    Expression repeated(const Expression& body, Count count);
    // Any bytes that spell none of `excluded`, in each of which only the first byte is '<'. If there is a `tag`, then
    // `tagged` must follow it, and after that the text goes on only if it `resumes`.
    Expression free_text(const std::vector<std::string_view>& excluded, std::string_view tag = {},
                         const Expression& tagged = {}, bool resumes = false);
    // One of `plain` or an `escape`, only for a repeat before a character that begins neither.
    Expression countable(const CharacterSet& plain, const Expression& escape);

    // A rule for each state of the language's automaton, or nothing if their masks would take too long to make.
    std::optional<Expression> automaton(Language language, Spelling spelling = {}, Effort effort = {});

    [[nodiscard]] std::string finish(const Expression& root) const;

    Languages languages;

private:
    std::string text_;
    std::map<Expression, Expression> names_;
    std::map<Expression, Expression> countables_;
    std::map<std::tuple<Language, Spelling, Effort>, std::optional<Expression>> automata_;
    int automata_cost_ = 0;
    Expression stand_ins_;
    int rule_count_ = 0;
};

}  // namespace qwenrt::grammar
