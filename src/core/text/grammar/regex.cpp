#include "core/text/grammar/regex.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/text/grammar/pattern_scanner.h"

namespace qwenrt::grammar {
namespace {

constexpr std::size_t max_regex_bytes = 4096;  // which also bounds the depth of its terms

// An assertion is no language by itself, but a condition on the text around it.
struct RegexNode {
    enum class Kind { plain, start, end, ahead, not_ahead, sequence, choice };

    Kind kind = Kind::plain;
    Language language = Language::empty;  // if plain
    std::vector<RegexNode> parts = {};
};

class RegexReader {
public:
    RegexReader(Languages& languages, std::string_view pattern, std::string_view what)
        : languages_(languages), scanner_(pattern, what) {}

    Language read(Match match) {
        const RegexNode root = choice();
        if (!scanner_.rest().empty()) scanner_.reject("this ) closes nothing");
        if (match == Match::whole_text) return followed_by(root, Language::empty, Place::start);
        const Language at_start = followed_by(root, Language::all, Place::start);
        const Language later = followed_by(root, Language::all, Place::later);
        if (later == at_start) return languages_.concatenation(Language::all, later);
        return languages_.any_of({at_start, languages_.concatenation(languages_.run(CharacterSet::all(), {1}), later)});
    }

private:
    using Kind = RegexNode::Kind;
    enum class Place { start, later, unknown };

    RegexNode choice() {
        RegexNode node{.kind = Kind::choice, .parts = {sequence()}};
        while (scanner_.skip("|")) node.parts.push_back(sequence());
        return simplified(std::move(node));
    }

    RegexNode sequence() {
        RegexNode node{.kind = Kind::sequence};
        while (!scanner_.rest().empty() && !scanner_.sees("|)")) node.parts.push_back(repeated(atom()));
        return simplified(std::move(node));
    }

    RegexNode simplified(RegexNode node) {
        if (std::ranges::count(node.parts, Kind::plain, &RegexNode::kind) < std::ssize(node.parts)) return node;
        return {.language = followed_by(node, Language::empty, Place::unknown)};
    }

    RegexNode repeated(RegexNode node) {
        const auto count = scanner_.count();
        if (!count) return node;
        scanner_.skip("?");  // laziness changes which match is found, and not whether one is
        if (node.kind == Kind::plain) return {.language = languages_.repeat(node.language, *count)};
        if (*count != Count{0, 1}) scanner_.reject("an assertion cannot be repeated", ErrorCode::unsupported);
        return {.kind = Kind::choice, .parts = {std::move(node), {}}};
    }

    RegexNode atom() {
        if (scanner_.count()) scanner_.reject("there is nothing to repeat");
        if (scanner_.skip("^") || scanner_.skip("\\A")) return {Kind::start};
        if (scanner_.skip("$") || scanner_.skip("\\Z") || scanner_.skip("\\z")) return {Kind::end};
        if (scanner_.skip(".")) return {.language = languages_.run(~CharacterSet::of(U"\n\r\x2028\x2029"))};
        if (scanner_.skip("(?=")) return {.kind = Kind::ahead, .parts = {group()}};
        if (scanner_.skip("(?!")) return {.kind = Kind::not_ahead, .parts = {group()}};
        if (!scanner_.skip("(")) return {.language = languages_.run(scanner_.characters())};
        if (scanner_.skip("?") && !scanner_.skip(":")) {
            const bool is_named = (scanner_.skip("<") || scanner_.skip("P<")) && scanner_.sees(name_bytes);
            if (!is_named) scanner_.reject("flags and lookbehind are not supported", ErrorCode::unsupported);
            scanner_.take_while(name_bytes);
            scanner_.expect(">");
        }
        return group();
    }

    RegexNode group() {
        const PatternScanner::Nesting nesting(scanner_);
        RegexNode node = choice();
        scanner_.expect(")");
        return node;
    }

    [[nodiscard]] Place place_after(const RegexNode& node, Place place) const {
        if (place == Place::later || node.kind == Kind::start) return place;
        if (node.kind == Kind::plain && !languages_[node.language].takes_empty_text) return Place::later;
        return node.kind == Kind::ahead || node.kind == Kind::not_ahead ? place : Place::unknown;
    }

    // The texts that begin with a match of `node`, and go on with one of `rest`.
    Language followed_by(const RegexNode& node, Language rest, Place place) {
        if (node.kind == Kind::plain) return languages_.concatenation(node.language, rest);
        if (node.kind == Kind::end) return languages_[rest].takes_empty_text ? Language::empty : Language::none;
        if (node.kind == Kind::start) {
            if (place == Place::unknown) scanner_.reject("^ cannot follow an optional part", ErrorCode::unsupported);
            return place == Place::start ? rest : Language::none;
        }
        if (node.kind == Kind::choice) {
            std::vector<Language> choices;
            for (const RegexNode& part : node.parts) choices.push_back(followed_by(part, rest, place));
            return languages_.any_of(choices);
        }
        if (node.kind == Kind::sequence) {
            std::vector<Place> places{place};
            for (const RegexNode& part : node.parts) places.push_back(place_after(part, places.back()));
            for (std::size_t i = node.parts.size(); i-- > 0;) rest = followed_by(node.parts[i], rest, places[i]);
            return rest;
        }
        const Language ahead = followed_by(node.parts[0], Language::all, place);
        return languages_.all_of({rest, node.kind == Kind::ahead ? ahead : languages_.complement(ahead)});
    }

    Languages& languages_;
    PatternScanner scanner_;
};

}  // namespace

Language read_regex(Languages& languages, std::string_view pattern, Match match, std::string_view what) {
    if (pattern.size() > max_regex_bytes) {
        fail(ErrorCode::invalid_argument, "{} has {} bytes; the limit is {}", what, pattern.size(), max_regex_bytes);
    }
    return RegexReader(languages, pattern, what).read(match);
}

}  // namespace qwenrt::grammar
