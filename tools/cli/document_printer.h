#pragma once

#include <cstddef>
#include <string_view>

#include "cli/answer.h"
#include "cli/parts.h"

namespace qwenrt::tools {

// Writes a document with answers in place of its parts, or with --json an object for each. Parts must come in order.
class DocumentPrinter {
public:
    DocumentPrinter(const Session& session, std::string_view margin) : session_(session), margin_(margin) {}

    void print_reasoning(std::string_view more);
    // `answer` is all that the part has so far.
    void print_so_far(const Part& part, std::string_view answer);
    void finish(const Part& part, const Result& result);
    // Keeps the place of an unfinished part: with its own text, unless some of an answer is out.
    void pass_over(const Part& part);
    // Ends the document, which may have had no part.
    void close();

    PiecePrinter& streams() { return printer_; }

private:
    void print(std::string_view text);

    const Session& session_;
    std::string_view margin_;  // until it is printed
    std::size_t printed_ = 0;  // bytes of the current part's answer
    PiecePrinter printer_;
};

}  // namespace qwenrt::tools
