#include "core/text/grammar/languages.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/base/utf8.h"
#include "core/text/grammar/time_limit.h"

namespace qwenrt::grammar {
namespace {

using TermKind = Languages::Term::Kind;

constexpr std::size_t max_term_words = 4 << 20;

Count one_less(Count count) { return {std::max(count.min - 1, 0), count.max == unbounded ? unbounded : count.max - 1}; }

template <class T>
void sort_and_deduplicate(std::vector<T>& items) {
    std::ranges::sort(items);
    items.erase(std::unique(items.begin(), items.end()), items.end());
}

}  // namespace

Languages::Languages() {
    intern({.count = {1, 1}});
    intern({.count = {0, 0}, .takes_empty_text = true});
    run(CharacterSet::all(), {});
}

Language Languages::intern(Term term) {
    check_time_limit();
    const auto [entry, is_new] = languages_.try_emplace(std::move(term), static_cast<Language>(terms_.size()));
    if (!is_new) return entry->second;
    terms_.push_back(&entry->first);
    size_ += sizeof(Term) / sizeof(void*) + entry->first.parts.size() + entry->first.characters.ranges().size();
    if (size_ > max_term_words) fail(ErrorCode::invalid_argument, "the patterns have too many states; simplify them");
    return entry->second;
}

Language Languages::run(const CharacterSet& characters, Count count) {
    if (count.min > count.max) return Language::none;
    if (characters.empty() || count.max == 0) return count.min == 0 ? Language::empty : Language::none;
    return intern({.characters = characters, .count = count, .takes_empty_text = count.min == 0});
}

Language Languages::text(std::string_view utf8) {
    std::u32string codes;
    for (; !utf8.empty(); utf8.remove_prefix(first_character(utf8).size)) codes += first_character(utf8).code;
    Language rest = Language::empty;
    for (auto code = codes.rbegin(); code != codes.rend(); ++code) rest = concatenation(character(*code), rest);
    return rest;
}

Language Languages::concatenation(Language first, Language second) {
    if (first == Language::none || second == Language::none) return Language::none;
    if (first == Language::empty) return second;
    if (second == Language::empty) return first;
    const Term& head = (*this)[first];
    // Before any text at all, more repeats than the least change nothing.
    if (second == Language::all && head.count.min < head.count.max && head.kind == TermKind::run) {
        return concatenation(run(head.characters, {head.count.min, head.count.min}), second);
    }
    if (head.kind == TermKind::concatenation) return concatenation(head.parts[0], concatenation(head.parts[1], second));
    return intern({.kind = TermKind::concatenation,
                   .parts = {first, second},
                   .takes_empty_text = head.takes_empty_text && (*this)[second].takes_empty_text});
}

Language Languages::repeat(Language body, Count count) {
    const Term& term = (*this)[body];
    if (term.kind == TermKind::run && term.count == Count{1, 1}) return run(term.characters, count);
    if (count.max == 0 || body == Language::empty) return Language::empty;
    if (count == Count{1, 1}) return body;
    if (term.takes_empty_text) count.min = 0;
    return intern({.kind = TermKind::repeat, .parts = {body}, .count = count, .takes_empty_text = count.min == 0});
}

std::vector<Language> Languages::flattened(TermKind kind, const std::vector<Language>& parts) const {
    std::vector<Language> flat;
    for (const Language part : parts) {
        const Term& term = (*this)[part];
        if (term.kind != kind) flat.push_back(part);
        if (term.kind == kind) flat.insert(flat.end(), term.parts.begin(), term.parts.end());
    }
    return flat;
}

Language Languages::combine(TermKind kind, std::vector<Language> parts) {
    const bool is_union = kind == TermKind::any_of;
    const Language neutral = is_union ? Language::none : Language::all;
    const Language absorbing = is_union ? Language::all : Language::none;
    if (std::ranges::count(parts, absorbing) > 0) return absorbing;
    std::erase(parts, neutral);
    sort_and_deduplicate(parts);
    if (parts.size() <= 1) return parts.empty() ? neutral : parts.front();
    const auto taking = std::ranges::count_if(parts, [&](Language part) { return (*this)[part].takes_empty_text; });
    const bool takes_empty_text = is_union ? taking > 0 : taking == std::ssize(parts);
    return intern({.kind = kind, .parts = std::move(parts), .takes_empty_text = takes_empty_text});
}

Language Languages::any_of(const std::vector<Language>& choices) {
    return combine(TermKind::any_of, flattened(TermKind::any_of, choices));
}

// Runs merge into one, which can be counted without a state for each length.
Language Languages::all_of(const std::vector<Language>& conditions) {
    std::vector<Language> parts{Language::all};
    for (const Language part : flattened(TermKind::all_of, conditions)) {
        const Term& term = (*this)[part];
        const Term& runs = (*this)[parts.front()];
        if (term.kind != TermKind::run) {
            parts.push_back(part);
        } else if (part != Language::all) {
            const Count count{std::max(term.count.min, runs.count.min), std::min(term.count.max, runs.count.max)};
            parts.front() = parts.front() == Language::all ? part : run(term.characters & runs.characters, count);
        }
    }
    return combine(TermKind::all_of, std::move(parts));
}

Language Languages::complement(Language language) {
    if (language == Language::none) return Language::all;
    if (language == Language::all) return Language::none;
    const Term& term = (*this)[language];
    if (term.kind == TermKind::complement) return term.parts[0];
    return intern({.kind = TermKind::complement, .parts = {language}, .takes_empty_text = !term.takes_empty_text});
}

Language Languages::multiple(int divisor, int remainder) {
    return intern(
        {.kind = TermKind::multiple, .divisor = divisor, .remainder = remainder, .takes_empty_text = remainder == 0});
}

Language Languages::after(Language language, char32_t code) {
    check_time_limit();
    const Term& term = (*this)[language];
    if (term.kind == TermKind::run) {
        return term.characters.contains(code) ? run(term.characters, one_less(term.count)) : Language::none;
    }
    if (term.kind == TermKind::multiple) {
        if (code < '0' || code > '9') return language;
        return multiple(term.divisor, (term.remainder * 10 + static_cast<int>(code - '0')) % term.divisor);
    }
    if (term.kind == TermKind::complement) return complement(after(term.parts[0], code));
    if (term.kind == TermKind::repeat) {
        return concatenation(after(term.parts[0], code), repeat(term.parts[0], one_less(term.count)));
    }
    if (term.kind == TermKind::concatenation) {
        const Language within = concatenation(after(term.parts[0], code), term.parts[1]);
        return (*this)[term.parts[0]].takes_empty_text ? any_of({within, after(term.parts[1], code)}) : within;
    }
    std::vector<Language> parts = term.parts;
    for (Language& part : parts) part = after(part, code);
    return term.kind == TermKind::any_of ? any_of(parts) : all_of(parts);
}

// Between two of `starts`, all characters lead to the same language.
void Languages::add_boundaries(Language language, std::vector<char32_t>& starts) const {
    check_time_limit();
    const Term& term = (*this)[language];
    for (const auto [first, last] : term.characters.ranges()) starts.insert(starts.end(), {first, last + 1});
    for (char32_t code = '0'; term.kind == TermKind::multiple && code <= '9' + 1; ++code) starts.push_back(code);
    if (starts.size() > CharacterSet::last_code) sort_and_deduplicate(starts);
    for (const Language part : term.parts) {
        add_boundaries(part, starts);
        if (term.kind == TermKind::concatenation && !(*this)[part].takes_empty_text) break;
    }
}

std::map<Language, CharacterSet> Languages::transitions(Language language) {
    std::vector<char32_t> starts{0, CharacterSet::last_code + 1};
    add_boundaries(language, starts);
    sort_and_deduplicate(starts);
    std::map<Language, std::vector<CharacterSet::Range>> ranges;
    for (std::size_t i = 1; i < starts.size(); ++i) {
        ranges[after(language, starts[i - 1])].push_back({starts[i - 1], starts[i] - 1});
    }
    ranges.erase(Language::none);
    std::map<Language, CharacterSet> sets;
    for (auto& [next, its_ranges] : ranges) sets.emplace(next, std::move(its_ranges));
    return sets;
}

CharacterSet Languages::first_characters(Language language) {
    CharacterSet first;
    for (const auto& [next, characters] : transitions(language)) first = first | characters;
    return first;
}

bool Languages::matches(Language language, std::string_view text) {
    while (!text.empty() && language != Language::none && language != Language::all) {
        const Character next = first_character(text);
        language = after(language, next.code);
        text.remove_prefix(next.size);
    }
    return (*this)[language].takes_empty_text;
}

}  // namespace qwenrt::grammar
