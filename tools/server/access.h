// Who may use the server. Each check takes headers' values, empty where absent, and throws ApiError.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "server/http.h"

namespace qwenrt::tools {

bool is_loopback(const std::string& host);

// The two headers that may hold a key. Anthropic's clients send either, or both.
struct Credentials {
    explicit Credentials(const http::Exchange& exchange)
        : authorization(exchange.header("Authorization")), api_key(exchange.header("X-Api-Key")) {}

    // Tells users apart. One key is one user, whichever header holds it.
    [[nodiscard]] std::string identity() const;

    std::string authorization;
    std::string api_key;
};

struct AccessRules {
    std::optional<std::string> api_key;
    std::set<std::string> origins;  // "*" is any, and "app://*" any of that scheme
    std::set<std::string> hosts{"localhost"};

    // These take what a user typed, and throw UsageError.
    void allow_origin(std::string_view origin);
    void allow_host(std::string_view host);

    // A page's author can point a name of their own at this machine, but cannot do that with an address.
    void check_host(std::string_view host) const;
    // Browsers name the page that makes a request. Programs name none.
    void check_origin(std::string_view origin, std::string_view host) const;
    void check_key(const Credentials& credentials) const;
};

}  // namespace qwenrt::tools
