#include "core/hub/url.h"

#include <arpa/inet.h>
#include <curl/curl.h>

#include <memory>

#include "core/base/ascii.h"
#include "core/base/fail.h"

namespace qwenrt::hub {
namespace {

using Url = std::unique_ptr<CURLU, decltype(&curl_url_cleanup)>;

std::string without_password(const std::string& url) {
    const std::size_t at = url.rfind('@');
    return at == std::string::npos ? url : "..." + url.substr(at);
}

Url parse_url(std::initializer_list<const std::string*> base_then_references) {
    Url url(curl_url(), curl_url_cleanup);
    if (!url) throw std::bad_alloc();
    for (const std::string* text : base_then_references) {
        if (const CURLUcode code = curl_url_set(url.get(), CURLUPART_URL, text->c_str(), 0); code != CURLUE_OK) {
            if (code == CURLUE_OUT_OF_MEMORY) throw std::bad_alloc();
            fail(ErrorCode::network, "'{}' is not a URL ({}); check HF_ENDPOINT", without_password(*text),
                 curl_url_strerror(code));
        }
    }
    return url;
}

std::string part_of(const Url& url, CURLUPart part, unsigned flags = 0) {
    char* text = nullptr;
    if (curl_url_get(url.get(), part, &text, flags) == CURLUE_OUT_OF_MEMORY) throw std::bad_alloc();
    const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
    return text == nullptr ? "" : text;
}

}  // namespace

std::string origin_of(const std::string& url) {
    const Url parsed = parse_url({&url});
    return ascii_lower(fmt::format("{}://{}:{}", part_of(parsed, CURLUPART_SCHEME), part_of(parsed, CURLUPART_HOST),
                                   part_of(parsed, CURLUPART_PORT, CURLU_DEFAULT_PORT)));
}

std::string resolve_url(const std::string& base, const std::string& reference) {
    return part_of(parse_url({&base, &reference}), CURLUPART_URL);
}

bool is_encrypted(const std::string& url) { return origin_of(url).starts_with("https:"); }

bool is_loopback(const std::string& url) {
    const std::string host = ascii_lower(part_of(parse_url({&url}), CURLUPART_HOST));
    in_addr address{};
    if (::inet_pton(AF_INET, host.c_str(), &address) == 1) return host.starts_with("127.");
    return host == "localhost" || host == "[::1]";
}

}  // namespace qwenrt::hub
