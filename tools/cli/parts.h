// A document cut into the parts that go to the model, and all that is copied around them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace qwenrt::tools {

enum class PartKind { line, paragraph };
enum class DocumentFormat { text, markdown, subtitles };

// What holds a part, and so what its answer must not break out of.
enum class Holder { none, cue, block, heading, cell };

struct Part {
    std::string_view source;  // as in the document
    Holder holder = Holder::none;
    int line = 0;                // where it starts, from 1
    std::string_view lead = {};  // the indentation and markers before it on that line
    std::string_view gap = {};   // up to the next part's lead

    // For the model: without the markers of its further lines.
    [[nodiscard]] std::string text() const;
    // An answer, or a piece of one that does not end in white space, as it goes into the document.
    [[nodiscard]] std::string fit(std::string_view answer) const;
};

// In order, `margin` and each part's lead, source and gap make up the whole document.
struct Layout {
    std::string_view margin;
    std::vector<Part> parts;
};

// By the extension of `path`, and by content.
DocumentFormat detect_format(const std::string& path, std::string_view document);

Layout split_document(std::string_view document, DocumentFormat format, PartKind kind);

// Removes the first line from `text`, with its line end, and returns it without.
std::string_view take_line(std::string_view& text);

// Adds a line's text to `parts`: as a part, or as more of the last one if it `continues` that.
void add_line(std::vector<Part>& parts, std::string_view text, Holder holder, bool continues);

}  // namespace qwenrt::tools
