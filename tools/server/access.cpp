#include "server/access.h"

#include <arpa/inet.h>

#include "common/text_input.h"
#include "common/values.h"
#include "server/api_error.h"

namespace qwenrt::tools {
namespace {

bool is_address(const std::string& name) {
    in6_addr address{};
    return inet_pton(AF_INET, name.c_str(), &address) == 1 || inet_pton(AF_INET6, name.c_str(), &address) == 1;
}

// "Example.com.:8080" is "example.com", and "[::1]:8080" is "::1".
std::string host_name(std::string_view host) {
    std::string_view name = host.starts_with('[') ? host.substr(1, host.find(']') - 1) : host.substr(0, host.find(':'));
    if (name.ends_with('.')) name.remove_suffix(1);
    return lower_case(name);
}

// Nothing if the header's scheme is another.
std::optional<std::string_view> bearer_token(std::string_view authorization) {
    constexpr std::string_view scheme = "bearer ";
    if (!lower_case(authorization).starts_with(scheme)) return std::nullopt;
    return trim(authorization.substr(scheme.size()));
}

// Takes the same time wherever the first difference is.
bool is_same_secret(std::string_view given, std::string_view secret) {
    std::size_t difference = given.size() ^ secret.size();
    for (std::size_t at = 0; at < given.size(); ++at) difference |= given[at] ^ secret[at % secret.size()];
    return difference == 0;
}

}  // namespace

bool is_loopback(const std::string& host) {
    return host == "localhost" || host == "::1" || (host.starts_with("127.") && is_address(host));
}

std::string Credentials::identity() const {
    const std::string_view token = bearer_token(authorization).value_or(authorization);
    const std::string_view first = token.empty() ? api_key : token;
    return fmt::format("{}:{}{}", first.size(), first, api_key == first ? "" : api_key);
}

void AccessRules::allow_origin(std::string_view origin) {
    std::string text = lower_case(trim(origin));
    if (text.ends_with('/')) text.pop_back();
    // Browsers leave out the scheme's own port.
    const std::string_view own_port = text.starts_with("https:") ? ":443" : ":80";
    if (text.ends_with(own_port)) text.erase(text.size() - own_port.size());
    const std::size_t slashes = text.find("://");
    const bool is_origin = slashes != std::string::npos && text.find_first_of("/*", slashes + 3) == std::string::npos;
    const bool is_scheme =
        slashes > 0 && text.ends_with("://*") && text.find_first_of("/*:") == slashes && slashes + 4 == text.size();
    if (!is_origin && !is_scheme && text != "*") {
        fail<UsageError>("'{}' is not an origin such as https://example.com, a scheme such as app://*, or *", origin);
    }
    origins.insert(text);
}

void AccessRules::allow_host(std::string_view host) {
    const std::string name = host_name(trim(host));
    if (name.empty() || (name != "*" && host.find_first_of("/*") != std::string_view::npos)) {
        fail<UsageError>("'{}' is neither * nor a host name such as example.com", host);
    }
    hosts.insert(name);
}

void AccessRules::check_host(std::string_view host) const {
    const std::string name = host_name(host);
    if (host.empty() || is_address(name) || hosts.contains(name) || hosts.contains("*")) return;
    throw ApiError(403, "host_not_allowed",
                   fmt::format("this server does not answer to the name '{:.255}'; add it with --allow-host", name));
}

void AccessRules::check_origin(std::string_view origin, std::string_view host) const {
    const std::string page = lower_case(origin);
    // A proxy in front may have ended TLS.
    const std::string own = lower_case(host);
    const bool is_own = page == "http://" + own || page == "https://" + own;
    if (page.empty() || is_own || origins.contains(page) || origins.contains("*")) return;
    const std::size_t slashes = page.find("://");
    if (slashes != std::string::npos && origins.contains(page.substr(0, slashes) + "://*")) return;
    throw ApiError(403, "origin_not_allowed",
                   fmt::format("pages from '{:.255}' may not use this server; add it with --allow-origin", page));
}

void AccessRules::check_key(const Credentials& credentials) const {
    if (!api_key || is_same_secret(credentials.api_key, *api_key)) return;
    if (const auto token = bearer_token(credentials.authorization); token && is_same_secret(*token, *api_key)) return;
    throw ApiError(401, "invalid_api_key", "the API key is missing or wrong; send it as 'Authorization: Bearer KEY'");
}

}  // namespace qwenrt::tools
