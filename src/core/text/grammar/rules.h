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
Expression repeated(const Expression& body, Count count);

// How a language's texts are written.
struct Spelling {
    bool has_json_escapes = false;
    std::string_view ending = {};  // follows the text
    auto operator<=>(const Spelling&) const = default;
};

// How long an automaton's masks may take to make, on a large vocabulary: about half a second, or two.
enum class Effort { usual = 4000, great = 16000 };

class Rules {
public:
    // The name of a rule with this body. Equal bodies share one, and so its masks.
    Expression add(const Expression& body);
    // The same, where the word "self" stands for the rule.
    Expression add_recursive(Expression body);
    // For a rule that is used before it is defined.
    Expression declare();
    void define(const Expression& name, const Expression& body);

    // Any bytes that spell none of `excluded`, in each of which only the first byte is '<'. If there is a `tag`, then
    // `tagged` must follow it, and after that the text goes on only if it `resumes`.
    Expression free_text(const std::vector<std::string_view>& excluded, std::string_view tag = {},
                         const Expression& tagged = {}, bool resumes = false);
    // One of `plain` or an `escape`, only for a repeat before a character that begins neither.
    Expression countable(const CharacterSet& plain, const Expression& escape);

    // A rule for each state of the language's automaton, so that parsing is never ambiguous. Nothing if that takes
    // more effort.
    std::optional<Expression> automaton(Language language, Spelling spelling = {}, Effort effort = Effort::usual);

    [[nodiscard]] std::string finish(const Expression& root) const;

    Languages languages;

private:
    std::string text_;
    std::map<Expression, Expression> names_;
    std::map<Expression, Expression> countables_;
    std::map<std::tuple<Language, Spelling, Effort>, std::optional<Expression>> automata_;
    Expression stand_ins_;
    int rule_count_ = 0;
};

}  // namespace qwenrt::grammar
