#include "core/hub/names.h"

#include <algorithm>

#include "core/base/fail.h"

namespace qwenrt::hub {
namespace {

bool is_plain(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' || c == '_' ||
           c == '.' || c == '/';
}

bool is_hex(std::string_view text) { return text.find_first_not_of("0123456789abcdef") == std::string_view::npos; }

// The cache writes the slash as "--", so the hub allows that in no name.
bool is_repository(std::string_view name) {
    constexpr std::size_t longest = 200;
    return name.size() <= longest && std::ranges::count(name, '/') == 1 && std::ranges::all_of(name, is_plain) &&
           is_inner_path(name) && name.find("--") == std::string_view::npos;
}

}  // namespace

ModelName ModelName::parse(std::string_view text) {
    const std::size_t colon = text.find(':');
    ModelName name{.repository = std::string(text.substr(0, colon))};
    if (colon != std::string_view::npos) name.quant = text.substr(colon + 1);
    if (!is_repository(name.repository) || text.ends_with(':')) {
        fail(ErrorCode::invalid_argument,
             "'{}' is not a model's name on the hub; write ORG/NAME or ORG/NAME:QUANT, "
             "as in Qwen/Qwen2.5-1.5B-Instruct-GGUF:Q8_0",
             text);
    }
    return name;
}

bool is_inner_path(std::string_view name) {
    constexpr std::size_t longest = 4096;  // of any path on Linux
    if (name.size() > longest) return false;
    if (std::ranges::any_of(name, [](unsigned char c) { return c < ' ' || c == 0x7f || c == '\\'; })) return false;
    const std::string fenced = fmt::format("/{}/", name);
    const auto has = [&](std::string_view part) { return fenced.find(part) != std::string::npos; };
    return !has("//") && !has("/./") && !has("/../");
}

bool is_sha1(std::string_view text) { return text.size() == 40 && is_hex(text); }
bool is_sha256(std::string_view text) { return text.size() == 64 && is_hex(text); }

std::string url_path(std::string_view name) {
    std::string result;
    for (const char c : name) {
        result += is_plain(c) ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
    return result;
}

}  // namespace qwenrt::hub
