// A request's first line and headers, checked as they arrive.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace qwenrt::tools::http {

inline constexpr std::size_t max_head_bytes = std::size_t{32} << 10;

// cpp-httplib skips the lines that it cannot read, so it might end a request elsewhere than a proxy in front does. It
// gets only heads that can be read in one way.
class RequestHead {
public:
    // Removes from `bytes` what belongs to the head. Throws ApiError.
    void take(std::string_view& bytes);

    [[nodiscard]] bool is_whole() const { return is_whole_; }
    // Whether the connection ends with this request.
    [[nodiscard]] bool is_last() const { return is_last_; }
    // The Content-Length, if there is one.
    [[nodiscard]] std::optional<std::size_t> body_bytes() const { return body_bytes_; }
    [[nodiscard]] std::string_view target() const;
    // With only the headers that the server heeds.
    [[nodiscard]] const std::string& text() const { return text_; }

private:
    // These two say whether the line is passed on.
    bool read_line(std::string_view line);
    bool read_header(std::string_view line);
    void read_first_line(std::string_view line);
    void read_framing(std::string_view name, std::string_view value);

    std::string text_;
    std::string line_;
    std::size_t bytes_ = 0;
    std::optional<std::size_t> body_bytes_;
    bool has_framing_ = false;
    bool is_whole_ = false;
    bool is_last_ = false;
};

// A tab is not one.
bool has_control_character(std::string_view text);

}  // namespace qwenrt::tools::http
