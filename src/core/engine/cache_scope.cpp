#include "core/engine/cache_scope.h"

#include <optional>
#include <string_view>
#include <utility>

namespace qwenrt {
namespace {

constexpr std::string_view assistant_role = "assistant\n";
constexpr std::string_view user_role = "user\n";

// Calls `visit(length, role)` for each prefix that ends in a control token, or in what may be a role after one.
void walk_roles(const Tokenizer& tokenizer, std::span<const Token> tokens, const auto& visit) {
    std::optional<std::string> role;
    for (int index = 0; index < std::ssize(tokens); ++index) {
        const Token token = tokens[index];
        const bool is_real = token < tokenizer.size();
        if (is_real && tokenizer.is_control(token)) {
            role.emplace();
        } else if (is_real && role && role->size() < assistant_role.size()) {
            *role += tokenizer.bytes(token);
        } else {
            role.reset();
        }
        if (role) visit(index + 1, *role);
    }
}

}  // namespace

CacheScope CacheScope::of(const GenerateOptions& options) {
    return {options.cache_salt ? std::make_shared<const std::string>(*options.cache_salt) : nullptr,
            options.cache_prompt, options.cache_prompt ? nullptr : options.cache_group};
}

std::vector<int> message_boundaries(const Tokenizer& tokenizer, std::span<const Token> tokens) {
    std::vector<int> boundaries;
    walk_roles(tokenizer, tokens, [&](int length, std::string_view role) {
        if (role.empty() || role == assistant_role || role == user_role) boundaries.push_back(length);
    });
    return boundaries;
}

std::vector<int> chat_landmarks(const Tokenizer& tokenizer, std::span<const Token> tokens) {
    const std::optional<Token> tool_response = tokenizer.find("<tool_response>");
    std::vector<int> landmarks;
    bool is_asked = false;
    walk_roles(tokenizer, tokens, [&](int length, std::string_view role) {
        if (role == user_role && length < std::ssize(tokens) && tokens[length] != tool_response) {
            if (landmarks.empty()) landmarks.push_back(length);
            is_asked = true;
        } else if (role == assistant_role && std::exchange(is_asked, false)) {
            landmarks = {landmarks.front(), length};
        }
    });
    return landmarks;
}

}  // namespace qwenrt
