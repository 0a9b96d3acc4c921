#include "core/text/grammar/number_ranges.h"

#include <algorithm>

namespace qwenrt::grammar {
namespace {

// Texts that spell `digits` and go on with `rest`, or that first differ from them by a greater digit.
Language greater_digits_or(Languages& languages, std::string_view digits, Language rest) {
    for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit) {
        const auto code = static_cast<char32_t>(*digit);
        rest = languages.any_of({languages.concatenation(languages.character(code), rest),
                                 languages.concatenation(languages.run({code + 1, '9'}), Language::all)});
    }
    return rest;
}

Language magnitudes_above(Languages& languages, std::string_view bound, bool or_equal) {
    const std::string_view whole = bound.substr(0, bound.find('.'));
    std::string_view fraction = bound.substr(std::min(whole.size() + 1, bound.size()));
    fraction = fraction.substr(0, fraction.find_last_not_of('0') + 1);
    const auto after_point = [&](Language rest) { return languages.concatenation(languages.character('.'), rest); };
    const auto after_digits = [&](int count, Language rest) {
        return languages.concatenation(languages.run({'0', '9'}, {count, count}), rest);
    };

    const Language beyond = or_equal ? Language::all : languages.complement(languages.run({'0', '0'}, {}));
    const Language after_whole = languages.any_of({after_point(greater_digits_or(languages, fraction, beyond)),
                                                   or_equal && fraction.empty() ? Language::empty : Language::none});
    const int size = static_cast<int>(whole.size());
    const Language as_long = after_digits(size, languages.any_of({Language::empty, after_point(Language::all)}));
    return languages.any_of({after_digits(size + 1, Language::all),
                             languages.all_of({as_long, greater_digits_or(languages, whole, after_whole)})});
}

}  // namespace

Language numbers_above(Languages& languages, std::string_view bound, bool or_equal) {
    if (!bound.starts_with('-')) return magnitudes_above(languages, bound, or_equal);
    const Language too_low = magnitudes_above(languages, bound.substr(1), !or_equal);
    return languages.complement(languages.concatenation(languages.character('-'), too_low));
}

}  // namespace qwenrt::grammar
