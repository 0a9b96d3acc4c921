// A regular language as rules.
#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "core/text/grammar/rules.h"

namespace qwenrt::grammar {
namespace {

constexpr std::u32string_view escaped_characters = U"\"\\\b\f\n\r\t";
constexpr std::u32string_view escape_letters = U"\"\\bfnrt";

// What making masks costs. On a large vocabulary, the last two are about one second, and four.
constexpr int letters_cost = 16, wide_cost = 120, usual_cost = 4000, max_cost = 16000;

// A state's masks take as long as there are tokens that begin to match.
int cost_of(const CharacterSet& characters) {
    if (characters.size() > 1000) return wide_cost;
    return (characters & CharacterSet('a', 'z')).size() > 6 ? letters_cost : 1;
}

class AutomatonWriter {
public:
    AutomatonWriter(Rules& rules, Spelling spelling)
        : rules_(rules), languages_(rules.languages), ending_(spelling.ending) {
        if (!spelling.has_json_escapes) return;
        escaped_ = CharacterSet::of(escaped_characters);
        plain_ = CharacterSet(' ', CharacterSet::last_code) & ~escaped_;
    }

    std::optional<Expression> write(Language start, Effort effort, int& total_cost) {
        if (!explore(start, effort, total_cost)) return std::nullopt;
        name_live_states();
        for (const auto& [language, state] : states_) {
            if (state.name.empty()) continue;
            std::vector<Expression> choices{state.ending};
            for (const auto& [text, next] : state.edges) choices.push_back(in_sequence({text, states_[next].name}));
            rules_.define(state.name, any_one_of(choices));
        }
        return states_[start].name;
    }

private:
    using Kind = Languages::Term::Kind;

    struct State {
        std::vector<std::pair<Expression, Language>> edges;
        Expression ending;  // what may end the text from here
        int depth = 0;
        std::vector<Language> sources;
        Expression name;  // empty if no text ends from here
    };

    // A repeat that xgrammar can count, in place of a state for each length.
    struct Counter {
        Expression repeats;
        Count count;
        Language rest;
        CharacterSet followers;
    };

    // Breadth first, so that stopping early loses only the longest texts.
    bool explore(Language start, Effort effort, int& total_cost) {
        reach(start, 0);
        int cost = 0;
        for (; !open_.empty(); open_.pop_front()) {
            const int kept = has_count_ ? effort.kept_before_count : effort.kept_length;
            const bool has_enough =
                has_ending_ && total_cost + cost > usual_cost && states_[open_.front()].depth >= kept;
            if (!has_enough || counter_of(open_.front())) cost += expand(open_.front());
            if (cost > (effort.is_great ? max_cost : usual_cost)) return false;
        }
        total_cost += cost;
        return true;
    }

    State& reach(Language language, int depth) {
        const auto [entry, is_new] = states_.try_emplace(language, State{.depth = depth});
        if (!is_new) return entry->second;
        open_.push_back(language);
        if (languages_[language].takes_empty_text) entry->second.ending = literal(ending_);
        has_ending_ = has_ending_ || !entry->second.ending.empty();
        return entry->second;
    }

    void connect(Language from, Expression text, Language to) {
        if (text.empty()) return;
        State& state = states_[from];
        state.edges.emplace_back(std::move(text), to);
        reach(to, state.depth + 1).sources.push_back(from);
    }

    // Returns the cost.
    int expand(Language language) {
        if (split(language)) return 1;
        if (const auto counter = counter_of(language)) {
            for (const auto [first, last] : counter->followers.ranges()) {
                for (char32_t code = first; code <= last; ++code) {
                    connect(language, in_sequence({counter->repeats, one_character_of({code, code})}),
                            languages_.after(counter->rest, code));
                }
            }
            if (!languages_[counter->rest].takes_empty_text) return 1;
            states_[language].ending = in_sequence({counter->repeats, literal(ending_)});
            has_ending_ = has_count_ = true;
            return 1;
        }
        CharacterSet any_edge;
        for (const auto& [next, characters] : languages_.transitions(language)) {
            connect(language, one_character_of(characters & plain_), next);
            connect(language, escape_of(characters), next);
            any_edge = any_edge | characters;
        }
        return cost_of(any_edge);
    }

    [[nodiscard]] std::pair<const Languages::Term&, Language> head_and_rest(Language language) const {
        const Languages::Term& term = languages_[language];
        if (term.kind != Kind::concatenation) return {term, Language::empty};
        return {languages_[term.parts[0]], term.parts[1]};
    }

    // A choice that can be counted is parsed beside the others. Its bound keeps such parses from piling up.
    bool split(Language language) {
        const auto [head, rest] = head_and_rest(language);
        if (head.kind != Kind::any_of) return false;
        std::vector<Language> others = head.parts;
        for (Language& choice : others) choice = languages_.concatenation(choice, rest);
        const auto counted = std::ranges::find_if(others, [&](Language choice) {
            const auto counter = counter_of(choice);
            return counter && counter->count.max > 8 && counter->count.max != unbounded;
        });
        if (counted == others.end()) return false;
        connect(language, literal(""), *counted);
        others.erase(counted);
        connect(language, literal(""), languages_.any_of(others));
        return true;
    }

    // The language must begin with a repeat, which one ASCII character or the ending is sure to end.
    std::optional<Counter> counter_of(Language language) {
        const auto [head, rest] = head_and_rest(language);
        if ((head.kind != Kind::run && head.kind != Kind::repeat) || head.count.max <= 1) return std::nullopt;
        const Language unit = head.kind == Kind::run ? languages_.run(head.characters) : head.parts[0];
        const CharacterSet first = head.kind == Kind::run ? head.characters : languages_.first_characters(unit);
        const double cost = (head.count.max == unbounded ? head.count.min + 1.0 : head.count.max) * cost_of(first);
        const bool can_end = !ending_.empty() && !(first & plain_).contains(ending_.front());
        if (cost < wide_cost || (languages_[rest].takes_empty_text && !can_end)) return std::nullopt;

        // Each mask must try the tokens that begin with a follower: few for these, and most for a space or a letter.
        const CharacterSet followers = languages_.first_characters(rest) & (plain_ | escaped_);
        const CharacterSet affordable = cost < 3 * wide_cost ? CharacterSet::of(U"\"\n#@|;!?")
                                                             : CharacterSet({{'\t', '\r'}, {'!', '`'}, {'{', '~'}});
        if (!(followers & ~(affordable & plain_ & ~first)).empty() ||
            followers.size() * cost_of(first) > std::size_t{4} * wide_cost)
            return std::nullopt;
        const Expression one = countable(unit);
        if (one.empty()) return std::nullopt;
        const std::string max = head.count.max == unbounded ? "" : std::to_string(head.count.max);
        return Counter{fmt::format("{}{{{},{}}}", one, head.count.min, max), head.count, rest, followers};
    }

    // Empty unless the unit is a class, or a class and a few short escapes.
    Expression countable(Language unit) {
        if (languages_[unit].takes_empty_text) return {};
        CharacterSet single;
        std::vector<Expression> escapes;
        for (const auto& [next, characters] : languages_.transitions(unit)) {
            if (next == Language::empty) {
                single = characters;
            } else if (!add_escapes(escapes, characters, next, literal(""))) {
                return {};
            }
        }
        escapes.push_back(escape_of(single));
        return (single & plain_).empty() ? "" : rules_.countable(single & plain_, any_one_of(escapes));
    }

    // False if the texts are many or long, or if one begins another.
    bool add_escapes(std::vector<Expression>& escapes, const CharacterSet& characters, Language rest,
                     const Expression& before, int length = 1) {
        if (length > 12 || escapes.size() > 16 || !(characters & ~plain_).empty()) return false;
        const Expression start = in_sequence({before, one_character_of(characters)});
        if (rest == Language::empty) escapes.push_back(start);
        if (languages_[rest].takes_empty_text) return rest == Language::empty;
        return std::ranges::all_of(languages_.transitions(rest), [&](const auto& edge) {
            return add_escapes(escapes, edge.second, edge.first, start, length + 1);
        });
    }

    void name_live_states() {
        std::vector<Language> open;
        for (const auto& [language, state] : states_) {
            if (!state.ending.empty()) open.push_back(language);
        }
        while (!open.empty()) {
            State& state = states_[open.back()];
            open.pop_back();
            if (!state.name.empty()) continue;
            state.name = rules_.declare();
            open.insert(open.end(), state.sources.begin(), state.sources.end());
        }
    }

    [[nodiscard]] Expression escape_of(const CharacterSet& characters) const {
        std::u32string letters;
        for (std::size_t i = 0; !escaped_.empty() && i < escape_letters.size(); ++i) {
            if (characters.contains(escaped_characters[i])) letters += escape_letters[i];
        }
        return in_sequence({literal("\\"), one_character_of(CharacterSet::of(letters))});
    }

    Rules& rules_;
    Languages& languages_;
    std::string_view ending_;
    CharacterSet plain_{1, CharacterSet::last_code};  // no end_of_answer
    CharacterSet escaped_;
    std::map<Language, State> states_;
    std::deque<Language> open_;
    bool has_ending_ = false, has_count_ = false;
};

}  // namespace

std::optional<Expression> Rules::automaton(Language language, Spelling spelling, Effort effort) {
    const auto [entry, is_new] = automata_.try_emplace({language, spelling, effort});
    if (is_new) entry->second = AutomatonWriter(*this, spelling).write(language, effort, automata_cost_);
    return entry->second;
}

}  // namespace qwenrt::grammar
