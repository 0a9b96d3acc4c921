#include "tokenizer/nfc.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "core/base/utf8.h"
#include "tokenizer/unicode_versions.h"

namespace qwenrt {
namespace {

using Codes = std::vector<utf8proc_int32_t>;

constexpr auto nfc_options = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);

// Whether `code` is in NFC by itself and never joins what precedes it. Only the common cases matter, and U+11A7,
// which utf8proc 2.8 would swallow after a Hangul syllable.
bool starts_cluster(char32_t code) { return code < 0x300 || (code >= 0x4E00 && code <= 0x9FFF) || code == 0x11A7; }

// Such a character stays as it is, and nothing moves or joins across it.
bool is_recent(char32_t code) {
    if (starts_cluster(code)) return false;
    const auto* range = std::ranges::lower_bound(recent_marks, code, {}, &CodeRange::last);
    return range != recent_marks.end() && range->first <= code;
}

int combining_class(utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; }

void decompose(std::string_view text, Codes& codes) {
    codes.clear();
    while (!text.empty()) {
        const Character character = first_character(text);
        std::array<utf8proc_int32_t, 4> parts{};  // the longest canonical decomposition
        const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(character.code), parts.data(),
                                                   parts.size(), nfc_options, nullptr);
        codes.insert(codes.end(), parts.begin(), parts.begin() + count);
        text.remove_prefix(character.size);
    }
}

// utf8proc_map does this with a bubble sort, which takes minutes on a long run of marks.
void sort_marks(Codes& codes) {
    const auto is_mark = [](utf8proc_int32_t code) { return combining_class(code) != 0; };
    for (auto end = codes.begin(); end != codes.end();) {
        const auto begin = std::find_if(end, codes.end(), is_mark);
        end = std::find_if_not(begin, codes.end(), is_mark);
        if (end - begin > 1) std::ranges::stable_sort(begin, end, {}, combining_class);
    }
}

void append_composed(std::string_view cluster, Codes& codes, std::string& result) {
    decompose(cluster, codes);
    sort_marks(codes);
    codes.resize(static_cast<std::size_t>(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), nfc_options)));
    for (const utf8proc_int32_t code : codes) append_utf8(result, static_cast<char32_t>(code));
}

std::size_t cluster_size(std::string_view text, std::size_t size) {
    while (size < text.size()) {
        const Character next = first_character(text.substr(size));
        if (starts_cluster(next.code) || is_recent(next.code)) break;
        size += next.size;
    }
    return size;
}

}  // namespace

std::string to_nfc(std::string_view text) {
    std::string result;
    result.reserve(text.size());
    Codes codes;
    while (!text.empty()) {
        // Of a run of ASCII, only the last character can begin a longer cluster.
        if (const std::size_t run = ascii_prefix_size(text); run > 1) {
            result += text.substr(0, run - 1);
            text.remove_prefix(run - 1);
        }
        const Character first = first_character(text);
        const bool recent = is_recent(first.code);
        const std::string_view cluster = text.substr(0, recent ? first.size : cluster_size(text, first.size));
        if (recent || (cluster.size() == first.size && starts_cluster(first.code))) {
            result += cluster;
        } else {
            append_composed(cluster, codes, result);
        }
        text.remove_prefix(cluster.size());
    }
    return result;
}

}  // namespace qwenrt
