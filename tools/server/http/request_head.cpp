#include "server/http/request_head.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "common/values.h"
#include "server/api_error.h"

namespace qwenrt::tools::http {
namespace {

// So every body is JSON, whatever `curl -d` calls it, and every response is whole and uncompressed.
constexpr std::array heeded_headers{"access-control-request-headers",
                                    "authorization",
                                    "content-encoding",
                                    "content-length",
                                    "expect",
                                    "host",
                                    "origin",
                                    "transfer-encoding",
                                    "x-api-key"};

constexpr std::string_view name_letters = "abcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~";

void require_http(bool holds, std::string_view rule) {
    if (!holds) throw ApiError(400, "malformed_request", fmt::format("the request is not valid HTTP: {}", rule));
}

bool consists_of(std::string_view text, std::string_view letters) {
    return !text.empty() && text.find_first_not_of(letters) == std::string_view::npos;
}

std::string_view without_blanks(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
    return text.substr(0, text.find_last_not_of(" \t") + 1);
}

}  // namespace

bool has_control_character(std::string_view text) {
    return std::ranges::any_of(text, [](unsigned char byte) { return (byte < ' ' && byte != '\t') || byte == 0x7F; });
}

void RequestHead::take(std::string_view& bytes) {
    while (!is_whole_ && !bytes.empty()) {
        if (++bytes_ > max_head_bytes) {
            throw ApiError(431, "headers_too_large",
                           fmt::format("the headers exceed the limit of {} KiB", max_head_bytes >> 10));
        }
        line_ += bytes.front();
        bytes.remove_prefix(1);
        if (line_.back() != '\n') continue;
        require_http(line_.ends_with("\r\n"), "a line must end in CR LF");
        if (read_line(std::string_view(line_).substr(0, line_.size() - 2))) text_ += line_;
        line_.clear();
    }
}

std::string_view RequestHead::target() const {
    const std::string_view rest = std::string_view(text_).substr(text_.find(' ') + 1);
    return rest.substr(0, rest.find(' '));
}

bool RequestHead::read_line(std::string_view line) {
    require_http(!has_control_character(line), "a line must have no control character");
    // Some clients send an empty line after a body.
    if (line.empty()) return is_whole_ = !text_.empty();
    if (!text_.empty()) return read_header(line);
    read_first_line(line);
    return true;
}

void RequestHead::read_first_line(std::string_view line) {
    is_last_ = line.ends_with(" HTTP/1.0");
    require_http((is_last_ || line.ends_with(" HTTP/1.1")) && std::ranges::count(line, ' ') == 2,
                 "the first line must be like 'GET /health HTTP/1.1'");
    const std::string_view method = line.substr(0, line.find(' '));
    if (method == "GET" || method == "HEAD" || method == "OPTIONS" || method == "POST") return;
    throw ApiError(405, "method_not_allowed", fmt::format("'{:.20}' is not supported; use GET or POST", method));
}

bool RequestHead::read_header(std::string_view line) {
    const std::size_t colon = line.find(':');
    const std::string name = lower_case(line.substr(0, colon));
    require_http(colon != std::string_view::npos && consists_of(name, name_letters),
                 "a header must be like 'Name: value'");
    const std::string value = lower_case(without_blanks(line.substr(colon + 1)));
    if (name == "content-length" || name == "transfer-encoding") read_framing(name, value);
    if (name == "connection" && value.find("close") != std::string::npos) is_last_ = true;
    return std::ranges::count(heeded_headers, name) > 0;
}

void RequestHead::read_framing(std::string_view name, std::string_view value) {
    const bool is_chunked = name == "transfer-encoding";
    require_http(!has_framing_ && (is_chunked ? value == "chunked" : consists_of(value, "0123456789")),
                 "a body needs either one Content-Length or chunked Transfer-Encoding");
    has_framing_ = true;
    if (!is_chunked) body_bytes_ = std::strtoull(std::string(value).c_str(), nullptr, 10);
    // cpp-httplib takes a chunk that is longer than it says for the last one, and the rest for another request.
    if (is_chunked) is_last_ = true;
}

}  // namespace qwenrt::tools::http
