// Parts of URLs, as libcurl reads them. Each function throws network for a malformed one.
#pragma once

#include <string>

namespace qwenrt::hub {

// "scheme://host:port", in lower case and without any password.
std::string origin_of(const std::string& url);

// `reference`, which may be relative, as an absolute URL.
std::string resolve_url(const std::string& base, const std::string& reference);

bool is_encrypted(const std::string& url);
// By the host's spelling alone: what another name resolves to is up to the network.
bool is_loopback(const std::string& url);

}  // namespace qwenrt::hub
