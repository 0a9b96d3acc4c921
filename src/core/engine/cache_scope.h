// Who may reuse a sequence's keys and values, and up to where.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "qwenrt/engine.h"

namespace qwenrt {

// Copying one cannot fail.
struct CacheScope {
    // Without a salt, all requests are one user's. With one, they may be different users', so no hit, wait or eviction
    // may depend on how much of a message two of them have in common.
    std::shared_ptr<const std::string> salt;
    bool is_cached = true;
    // Sequences that are not cached still share with their group, while that lasts.
    std::weak_ptr<const void> group = {};

    static CacheScope of(const GenerateOptions& options);

    [[nodiscard]] bool keeps_pages() const { return is_cached || !group.expired(); }
    [[nodiscard]] bool shares_with(const CacheScope& other) const {
        if (const auto own = group.lock()) return own == other.group.lock();
        return is_cached && other.is_cached && (salt && other.salt ? *salt == *other.salt : salt == other.salt);
    }
};

// The lengths, in rising order, of the prefixes that end in a control token or in the role after one. The tokens of a
// prefix alone decide that, so a prompt cannot put a boundary into the text of another.
std::vector<int> message_boundaries(const Tokenizer& tokenizer, std::span<const Token> tokens);
// Two of those, if the tokens are a chat. Different chats part after the first user's role. The next question parts
// after the assistant's role that follows the last one, since a template then drops the reasoning between tool calls.
std::vector<int> chat_landmarks(const Tokenizer& tokenizer, std::span<const Token> tokens);

}  // namespace qwenrt
