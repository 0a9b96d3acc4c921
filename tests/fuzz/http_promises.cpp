#include "fuzz/http_promises.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "common/values.h"
#include "core/base/fail.h"
#include "fuzz/harness.h"

namespace qwenrt::fuzz {
namespace {

struct HttpMessage {
    std::string_view head;
    std::multimap<std::string, std::string> fields;  // in lower case, without white space
    std::string body;
    bool is_whole = false;  // every reader would find the same end

    [[nodiscard]] std::string field(const std::string& name) const {
        return fields.contains(name) ? fields.find(name)->second : "";
    }
};

// As leniently as some proxy in front might: a bare LF ends a line, and a name may have spaces around it.
HttpMessage take_head(std::string_view& bytes) {
    while (bytes.starts_with("\r\n")) bytes.remove_prefix(2);
    HttpMessage message{bytes};
    take_until(bytes, "\n");
    while (!bytes.empty() && !message.is_whole) {
        const std::string_view line = take_until(bytes, "\n");
        message.is_whole = line.empty() || line == "\r";
        std::string field = tools::lower_case(line);
        std::erase_if(field, [](unsigned char letter) { return std::isspace(letter) != 0; });
        const std::size_t colon = field.find(':');
        if (colon != std::string::npos) message.fields.emplace(field.substr(0, colon), field.substr(colon + 1));
    }
    message.head.remove_suffix(bytes.size());
    return message;
}

bool take_bytes(std::string_view& bytes, std::string_view size, int base, std::string& body) {
    const auto is_digit = [&](unsigned char letter) { return (base == 16 ? isxdigit(letter) : isdigit(letter)) != 0; };
    const std::size_t count = std::strtoull(std::string(size).c_str(), nullptr, base);
    if (size.empty() || !std::ranges::all_of(size, is_digit) || count > bytes.size()) return false;
    body += bytes.substr(0, count);
    bytes.remove_prefix(count);
    return true;
}

bool take_chunks(std::string_view& bytes, std::string& body) {
    std::size_t before = 0;
    do {
        before = body.size();
        if (!take_bytes(bytes, take_until(bytes, "\r\n"), 16, body) || !bytes.starts_with("\r\n")) return false;
        bytes.remove_prefix(2);
    } while (body.size() > before);
    return true;
}

void take_body(std::string_view& bytes, HttpMessage& message) {
    const std::size_t framings = message.fields.count("content-length") + message.fields.count("transfer-encoding");
    if (framings == 0 || !message.is_whole) return;
    const bool is_chunked = message.field("transfer-encoding") == "chunked";
    message.is_whole =
        framings == 1 && (is_chunked ? take_chunks(bytes, message.body)
                                     : take_bytes(bytes, message.field("content-length"), 10, message.body));
}

HttpMessage take_response(std::string_view& bytes, const HttpMessage& request) {
    HttpMessage response = take_head(bytes);
    if (response.head.starts_with("HTTP/1.1 100 ")) response = take_head(bytes);
    if (response.field("connection") == "close" && !response.fields.contains("content-length") &&
        !response.fields.contains("transfer-encoding")) {
        response.body = std::exchange(bytes, {});
    } else if (!request.head.starts_with("HEAD ") || !(bytes.empty() || bytes.starts_with("HTTP/"))) {
        take_body(bytes, response);
    }
    return response;
}

void check_head(const HttpMessage& response, const HttpMessage& request) {
    expect(response.is_whole && response.head.starts_with("HTTP/1.1 "), "a response is whole");
    for (std::string_view lines = response.head; !lines.empty();) {
        const auto is_control = [](unsigned char letter) { return std::iscntrl(letter) != 0 && letter != '\t'; };
        expect(std::ranges::none_of(take_until(lines, "\r\n"), is_control), "a header has no control character");
    }
    expect(!response.fields.contains("content-encoding"), "nothing is compressed");
    const bool is_old = request.head.substr(0, request.head.find('\r')).ends_with(" HTTP/1.0");
    expect(!is_old || !response.fields.contains("transfer-encoding"), "HTTP/1.0 has no chunks");
}

void check_body(const HttpMessage& response, bool is_refusal) {
    const std::string type = response.field("content-type");
    expect(!is_refusal || type == "application/json", "a refusal is explained in JSON");
    if (response.body.empty()) return;
    if (type == "application/json") expect(nlohmann::json::accept(response.body), "the body is JSON");
    for (std::string_view events = response.body; type == "text/event-stream" && !events.empty();) {
        std::string_view event = take_until(events, "\n\n");
        if (event.starts_with("event: ")) take_until(event, "\n");
        expect(event == ": keep-alive" || event == "data: [DONE]" || nlohmann::json::accept(event.substr(6)),
               "each event is JSON");
    }
}

}  // namespace

void check_responses(std::string_view requests, std::string_view responses) {
    constexpr int most_responses = 3;  // more might not fit the socket, and then the server drops its client
    std::string refusals;
    bool may_go_on = true;
    for (int count = 0; count < most_responses && !responses.empty(); ++count) {
        expect(may_go_on && (count == 0 || !requests.empty()), "no part of a request is taken for another one");
        HttpMessage request = take_head(requests);
        take_body(requests, request);
        const HttpMessage response = take_response(responses, request);
        may_go_on = request.is_whole && response.field("connection") != "close";

        check_head(response, request);
        const int status = std::stoi(std::string(response.head.substr(9, 3)));
        expect(status < 500, "a bad request is the client's fault");
        check_body(response, status >= 400);
        if (status >= 400) refusals += fmt::format("{} {}", status, response.body);
        // cpp-httplib decodes percent signs in headers.
        const bool may_have_key =
            request.head.find(api_key) != std::string::npos || request.head.find('%') != std::string::npos;
        expect(may_have_key || status >= 400 || !request.head.starts_with("POST "), "nobody generates without the key");
    }
    if (!refusals.empty()) fail(ErrorCode::invalid_argument, "{}", refusals);
}

}  // namespace qwenrt::fuzz
