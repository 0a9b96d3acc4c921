#include "core/engine/cache_scope.h"

#include <optional>
#include <string_view>

namespace qwenrt {

CacheScope CacheScope::of(const GenerateOptions& options) {
    return {options.cache_salt ? std::make_shared<const std::string>(*options.cache_salt) : nullptr,
            options.cache_prompt, options.cache_prompt ? nullptr : options.cache_group};
}

std::vector<int> message_boundaries(const Tokenizer& tokenizer, std::span<const Token> tokens) {
    constexpr std::string_view longest_role = "assistant\n";
    std::vector<int> boundaries;
    std::optional<std::string> role;  // the text since a control token, while it may be one
    for (int index = 0; index < std::ssize(tokens); ++index) {
        const Token token = tokens[index];
        const bool is_real = token < tokenizer.size();
        if (is_real && tokenizer.is_control(token)) {
            role.emplace();
            boundaries.push_back(index + 1);
        } else if (is_real && role && role->size() < longest_role.size()) {
            *role += tokenizer.bytes(token);
            if (*role == longest_role || *role == "user\n") boundaries.push_back(index + 1);
        } else {
            role.reset();
        }
    }
    return boundaries;
}

}  // namespace qwenrt
