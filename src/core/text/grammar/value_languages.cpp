#include "core/text/grammar/value_languages.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>

#include "core/text/grammar/formats.h"
#include "core/text/grammar/number_ranges.h"
#include "core/text/grammar/regex.h"

namespace qwenrt::grammar {
namespace {

constexpr int max_divisor = 1000;
constexpr int max_decimals = 20;

struct BoundKind {
    std::string_view name;
    bool is_lower, is_exclusive;
};

constexpr auto bound_kinds = std::to_array<BoundKind>({{"minimum", true, false},
                                                       {"exclusiveMinimum", true, true},
                                                       {"maximum", false, false},
                                                       {"exclusiveMaximum", false, true}});

std::string decimal_text(double number) {
    std::array<char, 400> text{};  // the least double has 324 decimals
    return {text.data(), std::to_chars(text.begin(), text.end(), number + 0.0, std::chars_format::fixed).ptr};
}

std::string decimal_text(const Json& number) {
    return number.is<double>() ? decimal_text(*number.number()) : json_text(number);
}

int decimals_of(std::string_view number) {
    const std::size_t point = number.find('.');
    return point == std::string_view::npos ? 0 : static_cast<int>(number.size() - point - 1);
}

Language within_bound(Languages& languages, const Json& bound, BoundKind kind, bool has_fractions) {
    std::string text = decimal_text(bound);
    // 0.99999999999999999 is below 1 only until it is read.
    if (const double value = *bound.number(); kind.is_exclusive && has_fractions && value != 0) {
        const double largest = std::numeric_limits<double>::max();
        text = decimal_text(std::nextafter(value, kind.is_lower ? largest : -largest));
        kind.is_exclusive = false;
    }
    if (kind.is_lower) return numbers_above(languages, text, /*or_equal=*/!kind.is_exclusive);
    return languages.complement(numbers_above(languages, text, /*or_equal=*/kind.is_exclusive));
}

// Of numbers that are written with exactly so many decimals, no fewer than the step has.
Language multiples_of(const Schema& schema, Languages& languages, const Json& step, int decimals) {
    const double divisor = std::round(*step.number() * std::pow(10, decimals));
    if (divisor > max_divisor || decimals_of(decimal_text(step)) > max_decimals) {
        schema.reject(step, fmt::format("can be enforced only if its digits spell at most {}", max_divisor));
    }
    return languages.multiple(static_cast<int>(divisor));
}

int most_decimals(const std::vector<const Json*>& steps) {
    int decimals = 0;
    for (const Json* step : steps) decimals = std::max(decimals, decimals_of(decimal_text(*step)));
    return decimals;
}

// For an integer, 2.5 is a step of 5.
Language whole_multiples_of(const Schema& schema, Languages& languages, const Json& step) {
    const int decimals = decimals_of(decimal_text(step));
    int divisor = languages[multiples_of(schema, languages, step, decimals)].divisor;
    for (int i = 0; i < decimals; ++i) divisor /= std::gcd(divisor, 10);
    return languages.multiple(divisor);
}

Language number_conditions(const Schema& schema, Languages& languages, const Alternative& alternative,
                           bool has_fractions, int decimals) {
    std::vector<Language> conditions;
    for (const BoundKind kind : bound_kinds) {
        for (const Json* bound : keywords(alternative, kind.name)) {
            conditions.push_back(within_bound(languages, *bound, kind, has_fractions));
        }
    }
    for (const Json* step : keywords(alternative, "multipleOf")) {
        conditions.push_back(decimals == 0 ? whole_multiples_of(schema, languages, *step)
                                           : multiples_of(schema, languages, *step, decimals));
    }
    return languages.all_of(conditions);
}

bool allows_number(const Schema& schema, Languages& languages, const Alternative& alternative, const Json& value) {
    std::string text = decimal_text(value);
    const auto steps = keywords(alternative, "multipleOf");
    const int own = decimals_of(text);
    const int decimals = own == 0 ? 0 : most_decimals(steps);
    if (!steps.empty() && own > decimals) return false;
    text.append(static_cast<std::size_t>(std::max(decimals - own, 0)), '0');
    return languages.matches(number_conditions(schema, languages, alternative, own > 0, decimals), text);
}

}  // namespace

Language string_language(Schema& schema, Languages& languages, const Alternative& alternative) {
    const Count length = count_of(alternative, "minLength", "maxLength");
    std::vector<Language> conditions{languages.run(CharacterSet::all(), length)};
    for (const Json* pattern : keywords(alternative, "pattern")) {
        conditions.push_back(schema.pattern(pattern->text()->bytes(), *pattern));
    }
    for (const Json* format : keywords(alternative, "format")) {
        const std::string_view name = format->text()->bytes();
        const auto bounded = name == "uri" || keywords(alternative, "pattern").empty()
                                 ? bounded_format_regex(name, length)
                                 : std::nullopt;
        if (bounded) conditions.front() = Language::all;
        const auto regex = bounded ? bounded : format_regex(name, length);
        // zod names its own formats, and spells them out as patterns.
        if (!regex && !keywords(alternative, "pattern").empty()) continue;
        if (!regex) schema.reject(*format, fmt::format("cannot be enforced for {:.100}", json_text(*format)));
        conditions.push_back(read_regex(languages, *regex, Match::whole_text));
    }
    return languages.all_of(conditions);
}

Language number_language(const Schema& schema, Languages& languages, const Alternative& alternative,
                         bool has_fractions) {
    const auto steps = keywords(alternative, "multipleOf");
    const int decimals = has_fractions ? most_decimals(steps) : 0;
    has_fractions = has_fractions && (steps.empty() || decimals > 0);
    const Language conditions = number_conditions(schema, languages, alternative, has_fractions, decimals);

    // Counting a multiple's digits would take a state for each length and remainder.
    std::string syntax = steps.empty() ? R"((?!-[0.]*$)-?(0|[1-9]\d{0,19}))" : R"((?!-[0.]*$)-?(0|[1-9]\d*))";
    if (decimals > 0) syntax += fmt::format(R"(\.\d{{{}}})", decimals);
    if (has_fractions && steps.empty()) syntax += fmt::format(R"((\.\d{{1,{}}})?)", max_decimals);
    if (has_fractions && conditions == Language::all) syntax += R"(([eE][+-]?\d\d?)?)";
    return languages.all_of({conditions, read_regex(languages, syntax, Match::whole_text)});
}

bool allows_listed_value(Schema& schema, Languages& languages, const Alternative& alternative, const Json& value) {
    const Type type = type_of(value);
    if (type == Type::string) {
        return languages.matches(string_language(schema, languages, alternative), value.text()->bytes());
    }
    if (type == Type::integer || type == Type::fraction) return allows_number(schema, languages, alternative, value);
    if (type != Type::array && type != Type::object) return true;
    for (const char* name :
         {"items", "prefixItems", "minItems", "maxItems", "uniqueItems", "properties", "required",
          "additionalProperties", "patternProperties", "propertyNames", "minProperties", "maxProperties"}) {
        for (const Json* other : keywords(alternative, name)) {
            schema.reject(*other, "cannot be enforced together with an enum or a const");
        }
    }
    return true;
}

}  // namespace qwenrt::grammar
