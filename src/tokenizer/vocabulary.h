#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "qwenrt/common.h"
#include "tokenizer/index_table.h"

namespace qwenrt {

enum class TokenKind : std::uint8_t {
    unused,        // no text encodes to it
    normal,        // made by merges
    byte,          // sentencepiece's stand-in for a byte that no normal token covers
    user_defined,  // matched wherever its text occurs
    control,       // matched only in trusted text
};

// Files spell the bytes of normal tokens with GPT-2's 256 printable characters. Appends the bytes that `spelling`
// stands for, or returns false.
bool append_spelled_bytes(std::string_view spelling, std::string& bytes);
std::string spelling_of(std::string_view bytes);

// Every token's bytes in one block. Fill it with the setters, in any order, then call finish().
class Vocabulary {
public:
    static constexpr std::int64_t max_tokens = 1 << 20;

    explicit Vocabulary(std::string source) : source_(std::move(source)) {}

    void set(std::int64_t id, std::string_view bytes, TokenKind kind);
    void set_normal(std::int64_t id, std::string_view spelling);
    // Text shaped like <|...|> is a control token whether or not it is marked special.
    void set_added(std::int64_t id, std::string_view text, bool special);
    void finish();

    // The file that it came from, for messages.
    [[nodiscard]] const std::string& source() const { return source_; }
    [[nodiscard]] int size() const { return static_cast<int>(entries_.size()); }
    [[nodiscard]] bool contains(std::int64_t id) const { return id >= 0 && id < size(); }
    [[nodiscard]] TokenKind kind(Token token) const { return entry(token).kind; }
    [[nodiscard]] bool is_special(Token token) const { return entry(token).is_special; }
    [[nodiscard]] std::string_view bytes(Token token) const {
        return {bytes_.data() + entry(token).offset, entry(token).size};
    }
    // Prefers a normal token to an added one with the same bytes.
    [[nodiscard]] std::optional<Token> find(std::string_view text) const;

private:
    struct Entry {
        std::uint32_t offset = 0;  // the files are far smaller than 4 GiB
        std::uint16_t size = 0;
        TokenKind kind = TokenKind::unused;
        bool is_special = false;
    };

    [[nodiscard]] const Entry& entry(Token token) const { return entries_[static_cast<std::size_t>(token)]; }
    // The token's bytes are those from `offset` to the end of the block.
    void set_entry(std::int64_t id, std::size_t offset, TokenKind kind);
    void index(TokenKind wanted);

    std::string source_;
    std::string bytes_;
    std::vector<Entry> entries_;
    IndexTable by_bytes_;
};

// Whether `text` looks like <|this|>, with ASCII or full-width bars.
bool has_control_shape(std::string_view text);

}  // namespace qwenrt
