#include "cli/parts.h"

#include <algorithm>
#include <filesystem>

#include "cli/markdown.h"
#include "cli/subtitles.h"
#include "common/text_input.h"
#include "common/values.h"

namespace qwenrt::tools {
namespace {

std::vector<Part> find_plain_parts(std::string_view document, PartKind kind) {
    std::vector<Part> parts;
    for (bool in_paragraph = false; !document.empty();) {
        const std::string_view text = trim(take_line(document));
        if (!text.empty()) add_line(parts, text, Holder::none, in_paragraph);
        in_paragraph = kind == PartKind::paragraph && !text.empty();
    }
    return parts;
}

std::vector<Part> find_parts(std::string_view document, DocumentFormat format, PartKind kind) {
    if (format == DocumentFormat::markdown) return find_markdown_parts(document, kind);
    if (format == DocumentFormat::subtitles) return find_subtitle_parts(document, kind);
    return find_plain_parts(document, kind);
}

// What keeps a further line inside the same quotes and list items. A task's box is part of the item's content.
std::string continuation_of(std::string_view lead) {
    std::string prefix(lead.substr(0, lead.find('[')));
    std::ranges::replace_if(
        prefix, [](char letter) { return letter != '>' && letter != '\t'; }, ' ');
    return prefix;
}

}  // namespace

std::string Part::text() const {
    if (holder != Holder::block && holder != Holder::heading) return std::string(source);
    std::string_view rest = source;
    std::string joined(take_line(rest));
    while (!rest.empty()) {
        const std::string_view next = take_line(rest);
        joined.append("\n").append(next.substr(std::min(next.find_first_not_of(" \t>"), next.size())));
    }
    return joined;
}

std::string Part::fit(std::string_view answer) const {
    if (holder == Holder::none) return std::string(answer);
    std::string fitted;
    for (bool is_first = true; !answer.empty(); is_first = false) {
        const std::string_view next = take_line(answer);
        if (!is_first) {
            // A blank line would end a cue, and any line end a heading or a table's row.
            if (holder != Holder::block && trim(next).empty()) continue;
            fitted += holder == Holder::block ? '\n' + continuation_of(lead) : holder == Holder::cue ? "\n" : " ";
        }
        for (const char letter : next) {
            // An entity, since the backslash of an escaped bar may have gone out with the piece before.
            fitted += holder == Holder::cell && letter == '|' ? "&#124;" : std::string_view(&letter, 1);
        }
    }
    return fitted;
}

DocumentFormat detect_format(const std::string& path, std::string_view document) {
    const std::string extension = lower_case(std::filesystem::path(path).extension().string());
    for (const std::string_view known : {".md", ".markdown", ".mdown", ".mkd", ".mdx", ".qmd", ".rmd"}) {
        if (extension == known) return DocumentFormat::markdown;
    }
    if (extension == ".srt" || extension == ".vtt" || looks_like_subtitles(document)) return DocumentFormat::subtitles;
    return extension.empty() && looks_like_markdown(document) ? DocumentFormat::markdown : DocumentFormat::text;
}

Layout split_document(std::string_view document, DocumentFormat format, PartKind kind) {
    Layout layout{document, find_parts(document, format, kind)};
    std::string_view* copied = &layout.margin;  // runs to the document's end until the next part shortens it
    const char* counted = document.data();
    int line = 1;
    for (Part& part : layout.parts) {
        const std::string_view before(copied->data(), part.source.data());
        *copied = before.substr(0, before.rfind('\n') + 1);
        part.lead = before.substr(copied->size());
        line += static_cast<int>(std::count(counted, part.source.data(), '\n'));
        counted = part.source.data();
        part.line = line;
        part.gap = {part.source.end(), document.end()};
        copied = &part.gap;
    }
    return layout;
}

std::string_view take_line(std::string_view& text) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    return line;
}

void add_line(std::vector<Part>& parts, std::string_view text, Holder holder, bool continues) {
    if (continues) {
        parts.back().source = {parts.back().source.begin(), text.end()};
    } else {
        parts.push_back({text, holder});
    }
}

}  // namespace qwenrt::tools
