#include "cli/subtitles.h"

#include "common/text_input.h"

namespace qwenrt::tools {
namespace {

bool is_webvtt(std::string_view document) { return trim(document).starts_with("WEBVTT"); }

bool consists_of(std::string_view text, std::string_view letters) {
    return !text.empty() && text.find_first_not_of(letters) == std::string_view::npos;
}

bool is_timing(std::string_view line) {
    const std::size_t arrow = line.find("-->");
    if (arrow == std::string_view::npos) return false;
    const std::string_view start = trim(line.substr(0, arrow));
    return consists_of(start, "0123456789:,. -") && start.find(':') != std::string_view::npos &&
           consists_of(trim(line.substr(arrow + 3)).substr(0, 1), "0123456789-");
}

// Without the tags around it, such as <i>, <v Ann> or {\an8}. Tags within may pair with those, so then all stay.
std::string_view without_outer_tags(std::string_view text) {
    std::string_view after_settings = text;  // tags that need no partner
    bool has_paired_tag = false;
    while (text.starts_with('<') || text.starts_with("{\\")) {
        const std::size_t end = text.find(text.front() == '<' ? '>' : '}');
        if (end == std::string_view::npos) break;
        has_paired_tag = has_paired_tag || text.front() == '<';
        text = trim(text.substr(end + 1));
        if (!has_paired_tag) after_settings = text;
    }
    while (text.ends_with('>') && text.rfind('<') != std::string_view::npos)
        text = trim(text.substr(0, text.rfind('<')));
    return text.find('<') == std::string_view::npos ? text : after_settings;
}

}  // namespace

bool looks_like_subtitles(std::string_view document) {
    std::string_view rest = trim(document);
    return is_webvtt(rest) || is_timing(take_line(rest)) || is_timing(take_line(rest));
}

std::vector<Part> find_subtitle_parts(std::string_view document, PartKind kind) {
    // WebVTT has a header, notes and styles between its cues. In SubRip, what stands there is a cue's stray text.
    const bool copies_between_cues = is_webvtt(document);
    std::vector<Part> parts;
    bool in_cue = false;
    bool in_paragraph = false;
    while (!document.empty()) {
        const std::string_view text = trim(take_line(document));
        std::string_view ahead = document;
        const bool is_label = is_timing(take_line(ahead)) && (!in_cue || consists_of(text, "0123456789"));
        const bool is_text = !text.empty() && !is_timing(text) && !is_label && (in_cue || !copies_between_cues);
        if (is_text) add_line(parts, text, Holder::cue, in_paragraph);
        in_paragraph = is_text && kind == PartKind::paragraph;
        in_cue = is_timing(text) || (in_cue && !text.empty());
    }
    for (Part& part : parts) part.source = without_outer_tags(part.source);
    std::erase_if(parts, [](const Part& part) { return part.source.empty(); });
    return parts;
}

}  // namespace qwenrt::tools
