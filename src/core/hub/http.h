// Single HTTP requests, on libcurl.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "core/hub/caller.h"
#include "core/hub/settings.h"

namespace qwenrt::hub {

struct Response {
    std::string url;
    int status = 0;
    std::map<std::string, std::string> headers;  // names in lower case
    std::string redirect;                        // an absolute URL, or empty
    std::chrono::seconds retry_after{0};

    [[nodiscard]] bool succeeded() const { return status == 200 || status == 206; }
    // Empty if there is none.
    [[nodiscard]] std::string header(const std::string& name) const;
};

// Receives the body of a response that succeeded, piece by piece. May throw.
using BodySink = std::function<void(const Response&, std::string_view bytes)>;

struct Request {
    std::string url;
    BodySink sink = {};  // none for HEAD
    std::uint64_t first_byte = 0;
    std::string_view token = {};
};

// A failure that another try may get past.
struct Interruption {
    std::string cause;
    std::chrono::seconds retry_after{0};
    bool is_rate_limit = false;
};

class HttpClient {
public:
    HttpClient(const Settings& settings, const Caller& caller);

    // Follows no redirect. Throws Interruption, network or cancelled.
    Response send(const Request& request);
    [[nodiscard]] bool has_answered() const { return has_answered_; }

private:
    const Settings& settings_;
    const Caller& caller_;
    std::unique_ptr<void, void (*)(void*)> curl_;  // keeps connections open between requests
    bool has_answered_ = false;
};

}  // namespace qwenrt::hub
