// Regular languages as terms with Brzozowski's derivatives, which make intersections as easy as unions. So a pattern, a
// format and a length, or two bounds and a divisor, become one automaton.
#pragma once

#include <limits>
#include <map>
#include <string_view>
#include <vector>

#include "core/text/grammar/character_set.h"

namespace qwenrt::grammar {

inline constexpr int unbounded = std::numeric_limits<int>::max();

struct Count {
    int min = 0;
    int max = unbounded;
    auto operator<=>(const Count&) const = default;
};

// Equal terms have equal values. The first three are no text at all, the empty text alone, and every text.
enum class Language { none, empty, all };

class Languages {
public:
    struct Term {
        enum class Kind { run, concatenation, repeat, any_of, all_of, complement, multiple };

        Kind kind = Kind::run;
        std::vector<Language> parts = {};
        CharacterSet characters = {};  // of a run
        Count count = {};              // of a run or a repeat
        int divisor = 0, remainder = 0;
        bool takes_empty_text = false;

        auto operator<=>(const Term&) const = default;
    };

    Languages();

    Language run(const CharacterSet& characters, Count count = {1, 1});
    Language character(char32_t code) { return run({code, code}); }
    Language text(std::string_view utf8);
    Language concatenation(Language first, Language second);
    Language repeat(Language body, Count count);
    Language any_of(const std::vector<Language>& choices);
    Language all_of(const std::vector<Language>& conditions);
    Language complement(Language language);
    // Texts whose digits, after those that left `remainder`, spell a multiple of `divisor`.
    Language multiple(int divisor, int remainder = 0);

    // What may follow `code`.
    Language after(Language language, char32_t code);
    // The same for every character.
    std::map<Language, CharacterSet> transitions(Language language);
    CharacterSet first_characters(Language language);
    // `text` is UTF-8.
    bool matches(Language language, std::string_view text);

    const Term& operator[](Language language) const { return *terms_[static_cast<std::size_t>(language)]; }

private:
    Language intern(Term term);
    Language combine(Term::Kind kind, std::vector<Language> parts);
    [[nodiscard]] std::vector<Language> flattened(Term::Kind kind, const std::vector<Language>& parts) const;
    void add_boundaries(Language language, std::vector<char32_t>& starts) const;

    std::map<Term, Language> languages_;
    std::vector<const Term*> terms_;
    std::size_t size_ = 0;  // about, in words
};

}  // namespace qwenrt::grammar
