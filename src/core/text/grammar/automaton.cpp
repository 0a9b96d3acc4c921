// A regular language as rules.
#include <fmt/core.h>

#include "core/text/grammar/rules.h"

namespace qwenrt::grammar {
namespace {

constexpr std::u32string_view escaped_characters = U"\"\\\b\f\n\r\t";
constexpr std::u32string_view escape_letters = U"\"\\bfnrt";

// In the units of Effort. A state's masks take as long as there are tokens that begin to match.
int cost_of(const CharacterSet& characters) {
    if (characters.size() > 1000) return 120;
    return (characters & CharacterSet('a', 'z')).size() > 6 ? 16 : 1;
}

class AutomatonWriter {
public:
    AutomatonWriter(Rules& rules, Languages& languages, Spelling spelling)
        : rules_(rules), languages_(languages), spelling_(spelling) {
        if (!spelling.has_json_escapes) return;
        escaped_ = CharacterSet::of(escaped_characters);
        plain_ = CharacterSet(' ', CharacterSet::last_code) & ~escaped_;
    }

    std::optional<Expression> write(Language start, Effort effort) {
        if (!explore(start, static_cast<int>(effort))) return std::nullopt;
        name_live_states();
        for (const auto& [language, state] : states_) {
            if (state.name.empty() || is_counted(language)) continue;
            std::vector<Expression> choices;
            if (languages_[language].takes_empty_text) choices.push_back(literal(spelling_.ending));
            for (const auto& [next, characters] : state.edges) {
                choices.push_back(in_sequence({one_character_of(characters & plain_), states_[next].name}));
                choices.push_back(in_sequence({escape_of(characters), states_[next].name}));
            }
            rules_.define(state.name, any_one_of(choices));
        }
        return states_[start].name;
    }

private:
    struct State {
        std::map<Language, CharacterSet> edges;
        std::vector<Language> sources;
        Expression name;  // empty if no text ends from here
    };

    // Before an ending, xgrammar counts a run with one state.
    [[nodiscard]] bool is_counted(Language language) const {
        const Languages::Term& term = languages_[language];
        if (term.kind != Languages::Term::Kind::run || (term.characters & plain_).size() < 2) return false;
        return !spelling_.ending.empty() && !(term.characters & plain_).contains(spelling_.ending.front());
    }

    bool explore(Language start, int most_cost) {
        int cost = 0;
        states_[start];
        for (std::vector<Language> open{start}; !open.empty() && cost <= most_cost;) {
            const Language language = open.back();
            open.pop_back();
            if (is_counted(language)) continue;
            CharacterSet any_edge;
            for (const auto& [next, characters] : languages_.transitions(language)) {
                const CharacterSet writable = characters & (plain_ | escaped_);
                if (writable.empty()) continue;
                if (!states_.contains(next)) open.push_back(next);
                states_[next].sources.push_back(language);
                states_[language].edges[next] = writable;
                any_edge = any_edge | writable;
            }
            cost += cost_of(any_edge);
        }
        return cost <= most_cost;
    }

    void name_live_states() {
        std::vector<Language> open;
        for (const auto& [language, state] : states_) {
            if (is_counted(language) || languages_[language].takes_empty_text) open.push_back(language);
        }
        while (!open.empty()) {
            const Language language = open.back();
            open.pop_back();
            State& state = states_[language];
            if (!state.name.empty()) continue;
            state.name = is_counted(language) ? counted(languages_[language]) : rules_.declare();
            open.insert(open.end(), state.sources.begin(), state.sources.end());
        }
    }

    [[nodiscard]] Expression escape_of(const CharacterSet& characters) const {
        std::u32string letters;
        for (std::size_t i = 0; spelling_.has_json_escapes && i < escape_letters.size(); ++i) {
            if (characters.contains(escaped_characters[i])) letters += escape_letters[i];
        }
        return in_sequence({literal("\\"), one_character_of(CharacterSet::of(letters))});
    }

    Expression counted(const Languages::Term& run) {
        const Expression one = rules_.countable(run.characters & plain_, escape_of(run.characters));
        const std::string max = run.count.max == unbounded ? "" : std::to_string(run.count.max);
        return rules_.add(fmt::format("{}{{{},{}}} {}", one, run.count.min, max, literal(spelling_.ending)));
    }

    Rules& rules_;
    Languages& languages_;
    Spelling spelling_;
    CharacterSet plain_ = CharacterSet::all();
    CharacterSet escaped_;
    std::map<Language, State> states_;
};

}  // namespace

std::optional<Expression> Rules::automaton(Language language, Spelling spelling, Effort effort) {
    const auto [entry, is_new] = automata_.try_emplace({language, spelling, effort});
    if (is_new) entry->second = AutomatonWriter(*this, languages, spelling).write(language, effort);
    return entry->second;
}

}  // namespace qwenrt::grammar
