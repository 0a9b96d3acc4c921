// Prepares Markdown for md4c 0.4, which reads some fences, formulas and tables otherwise than their authors mean.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace qwenrt::tools {

// A mended copy of a document, and the way back from it.
class MarkdownInput {
public:
    // Stands for a whole block that is copied. Unlike a blank line, it does not turn indented text after it into code.
    static constexpr char placeholder = '\x1a';

    explicit MarkdownInput(std::string_view original);

    [[nodiscard]] std::string_view text() const { return text_; }
    [[nodiscard]] std::string_view original_of(std::string_view piece) const {
        return {origin(piece.begin()), origin(piece.end())};
    }

private:
    class Mender;

    // From here on, the copy runs alongside the original.
    struct Anchor {
        std::size_t copy, original;
    };

    void anchor(const char* position);
    [[nodiscard]] const char* origin(const char* position) const;

    std::string_view original_;
    std::string text_;
    std::vector<Anchor> anchors_ = {{0, 0}};
};

}  // namespace qwenrt::tools
