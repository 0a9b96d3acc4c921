#include "cli/subtitles.h"

#include <algorithm>

#include "common/text_input.h"
#include "common/values.h"

namespace qwenrt::tools {
namespace {

bool is_webvtt(std::string_view document) { return trim(document).starts_with("WEBVTT"); }

bool consists_of(std::string_view text, std::string_view letters) {
    return !text.empty() && text.find_first_not_of(letters) == std::string_view::npos;
}

bool is_timing(std::string_view line) {
    const std::size_t arrow = line.find("->");
    if (arrow == std::string_view::npos) return false;
    const std::string_view start = trim(line.substr(0, arrow));
    // "9:00 -> 9:30" may be text, so a short arrow needs a fraction of a second before it.
    return consists_of(start, "0123456789:,. -") && start.find(':') != std::string_view::npos &&
           (start.ends_with('-') || start.find_first_of(",.") != std::string_view::npos) &&
           consists_of(trim(line.substr(arrow + 2)).substr(0, 1), "0123456789-");
}

bool timing_comes_next(std::string_view rest) {
    std::string_view line;
    while (line.empty() && !rest.empty()) line = trim(take_line(rest));
    return is_timing(line);
}

// A cue's number or name. Only a number may stand apart from its timing, or close up to the cue before; not both.
bool is_label(std::string_view text, std::string_view rest, bool in_cue) {
    const bool is_number = consists_of(text, "0123456789");
    if (is_number && !in_cue) return timing_comes_next(rest);
    return (is_number || !in_cue) && is_timing(take_line(rest));
}

// The size of the tag that `text` starts with, or 0. Other angle brackets are text, as in <Door slams>.
std::size_t tag_size(std::string_view text) {
    if (!text.starts_with('<')) return 0;
    const std::size_t end = text.find_first_of("<>", 1);
    if (end == std::string_view::npos || text[end] != '>') return 0;
    std::string_view inside = trim(text.substr(1, end - 1));
    if (inside.starts_with('/')) inside.remove_prefix(1);
    const std::string name = lower_case(inside.substr(0, inside.find_first_of(". \t")));
    const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
        return std::ranges::find(names, name) != names.end();
    };
    const bool is_one_word = inside.find(' ') == std::string_view::npos;
    const bool is_timestamp = consists_of(inside, "0123456789:.") && inside.find(':') != std::string_view::npos;
    const bool is_known =
        is_one_of({"v", "font", "lang"}) || (is_one_word && is_one_of({"i", "b", "u", "s", "c", "ruby", "rt"}));
    return is_known || is_timestamp ? end + 1 : 0;
}

// The same for a setting such as {\an8}.
std::size_t setting_size(std::string_view text) {
    const std::size_t end = text.starts_with("{\\") ? text.find('}') : std::string_view::npos;
    return end == std::string_view::npos ? 0 : end + 1;
}

bool has_tag(std::string_view text) {
    while (!text.empty() && tag_size(text) == 0) text.remove_prefix(1);
    return !text.empty();
}

// Without the tags around it, such as <i>, <v Ann> or {\an8}. Tags within may pair with those, so then all stay.
std::string_view without_outer_tags(std::string_view text) {
    while (const std::size_t size = setting_size(text)) text = trim(text.substr(size));
    const std::string_view after_settings = text;  // which need no partner
    while (const std::size_t size = tag_size(text) + setting_size(text)) text = trim(text.substr(size));
    for (std::size_t last = text.rfind('<'); last != std::string_view::npos; last = text.rfind('<')) {
        if (last + tag_size(text.substr(last)) != text.size()) break;
        text = trim(text.substr(0, last));
    }
    return has_tag(text) ? after_settings : text;
}

}  // namespace

bool looks_like_subtitles(std::string_view document) {
    std::string_view rest = trim(document);
    const std::string_view first = trim(take_line(rest));
    return is_webvtt(first) || is_timing(first) || is_label(first, rest, false);
}

std::vector<Part> find_subtitle_parts(std::string_view document, PartKind kind) {
    // WebVTT has a header, notes and styles between its cues. In SubRip, what stands there is a cue's stray text.
    const bool is_vtt = is_webvtt(document);
    std::vector<Part> parts;
    bool in_cue = false;
    bool in_paragraph = false;
    while (!document.empty()) {
        const std::string_view line = take_line(document);
        const std::string_view text = trim(line);
        const bool is_text =
            !text.empty() && !is_timing(text) && !is_label(text, document, in_cue) && (in_cue || !is_vtt);
        if (is_text) add_line(parts, text, Holder::cue, in_paragraph);
        in_paragraph = is_text && kind == PartKind::paragraph;
        // In WebVTT a line of spaces is part of its cue; YouTube's captions start with one.
        const bool ends_cue = is_vtt ? line.empty() : text.empty();
        in_cue = is_timing(text) || (in_cue && !ends_cue);
    }
    for (Part& part : parts) part.source = without_outer_tags(part.source);
    std::erase_if(parts, [](const Part& part) { return part.source.empty(); });
    return parts;
}

}  // namespace qwenrt::tools
