#include "core/hub/settings.h"

#include <curl/curl.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <initializer_list>

#include "core/base/ascii.h"
#include "core/base/fail.h"
#include "core/hub/files.h"
#include "core/hub/url.h"

namespace qwenrt::hub {
namespace {

namespace fs = std::filesystem;

// The first of these variables that is set and not empty.
std::string variable(std::initializer_list<const char*> names) {
    for (const char* name : names) {
        const char* value = std::getenv(name);
        if (value != nullptr && *value != '\0') return value;
    }
    return {};
}

fs::path path_variable(std::initializer_list<const char*> names, const fs::path& otherwise) {
    std::string value = variable(names);
    if (value == "~" || value.starts_with("~/")) value.replace(0, 1, variable({"HOME"}));
    return value.empty() ? otherwise : fs::path(value);
}

// Also without the byte order mark that an editor may have put in a file.
std::string trimmed(std::string_view text) {
    return std::string(trim(text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0)));
}

bool is_on(const char* name) {
    const std::string value = ascii_lower(variable({name}));
    return value == "1" || value == "true" || value == "yes" || value == "on";
}

// A login is for the public hub. Only HF_TOKEN says that a mirror is trusted with a token.
AccessToken find_token(const std::string& endpoint, const fs::path& file) {
    if (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return {};
    AccessToken token{trimmed(variable({"HF_TOKEN"})), "HF_TOKEN"};
    if (origin_of(endpoint) == origin_of(std::string(public_endpoint))) {
        const char* older_name = "HUGGING_FACE_HUB_TOKEN";
        if (token.value.empty()) token = {trimmed(variable({older_name})), older_name};
        if (token.value.empty()) token = {trimmed(first_line(file)), file.string()};
    }
    if (std::ranges::any_of(token.value, [](unsigned char c) { return c <= ' ' || c > '~'; })) {
        fail(ErrorCode::invalid_argument, "{} holds a space or a character that no token has; copy the token again",
             token.source);
    }
    if (token.value.empty() || is_encrypted(endpoint) || is_loopback(endpoint)) return token;
    return {.withheld = fmt::format("HF_TOKEN is not sent to {}, since anyone on the way could read it; use https://",
                                    origin_of(endpoint))};
}

std::string find_endpoint() {
    std::string endpoint = trimmed(variable({"HF_ENDPOINT"}));
    if (endpoint.empty()) return std::string(public_endpoint);
    if (!ascii_lower(endpoint).starts_with("https://") && !ascii_lower(endpoint).starts_with("http://")) {
        fail(ErrorCode::invalid_argument, "HF_ENDPOINT must start with https:// or http://");
    }
    while (endpoint.ends_with('/')) endpoint.pop_back();
    return endpoint;
}

// A Python wheel takes libcurl, and so the path of its certificates, to systems that keep theirs elsewhere.
std::string find_ca_bundle() {
    if (std::string chosen = variable({"CURL_CA_BUNDLE", "SSL_CERT_FILE"}); !chosen.empty()) return chosen;
    std::error_code ignored;
    const char* built_in = curl_version_info(CURLVERSION_NOW)->cainfo;
    if (built_in == nullptr || fs::exists(built_in, ignored)) return {};
    for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                             "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
        if (fs::exists(path, ignored)) return path;
    }
    return {};
}

std::chrono::seconds parse_timeout(const std::string& text) {
    int seconds = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seconds);
    if (error != std::errc() || *end != '\0' || seconds <= 0) {
        fail(ErrorCode::invalid_argument, "HF_HUB_DOWNLOAD_TIMEOUT is '{}'; give a whole number of seconds", text);
    }
    return std::chrono::seconds(seconds);
}

fs::path home_folder() {
    const fs::path caches = path_variable({"XDG_CACHE_HOME"}, fs::path(variable({"HOME"})) / ".cache");
    return path_variable({"HF_HOME"}, caches / "huggingface");
}

}  // namespace

fs::path cache_folder() {
    return fs::absolute(path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home_folder() / "hub"));
}

Settings Settings::from_environment() {
    const std::string endpoint = find_endpoint();
    Settings settings{
        .endpoint = endpoint,
        .token = find_token(endpoint, path_variable({"HF_TOKEN_PATH"}, home_folder() / "token")),
        .cache = cache_folder(),
        .ca_bundle = find_ca_bundle(),
        .offline = is_on("HF_HUB_OFFLINE"),
    };
    const std::string timeout = variable({"HF_HUB_DOWNLOAD_TIMEOUT"});
    if (!timeout.empty()) settings.stall_limit = parse_timeout(timeout);
    return settings;
}

}  // namespace qwenrt::hub
