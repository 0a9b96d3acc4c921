#include "tokenizer/vocabulary.h"

#include <algorithm>
#include <array>

#include "core/base/fail.h"
#include "core/base/utf8.h"

namespace qwenrt {
namespace {

constexpr std::size_t max_token_bytes = 4096;
constexpr std::size_t max_added_token_bytes = 256;  // each byte of a text may be compared with that many

// Printable Latin-1 stands for itself; the other 68 bytes take the codes from 256 on, in order.
constexpr auto byte_of_code = [] {
    std::array<std::int16_t, 256 + 68> table{};
    table.fill(-1);
    std::size_t spare = 256;
    for (std::size_t byte = 0; byte < 256; ++byte) {
        const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
        table[printable ? byte : spare++] = static_cast<std::int16_t>(byte);
    }
    return table;
}();

constexpr auto code_of_byte = [] {
    std::array<char32_t, 256> table{};
    for (char32_t code = 0; code < byte_of_code.size(); ++code) {
        if (byte_of_code[code] >= 0) table[byte_of_code[code]] = code;
    }
    return table;
}();

}  // namespace

bool append_spelled_bytes(std::string_view spelling, std::string& bytes) {
    while (!spelling.empty()) {
        const Character character = first_character(spelling);  // a broken one has code 0, which spells nothing
        if (character.code >= byte_of_code.size() || byte_of_code[character.code] < 0) return false;
        bytes += static_cast<char>(byte_of_code[character.code]);
        spelling.remove_prefix(character.size);
    }
    return true;
}

std::string spelling_of(std::string_view bytes) {
    std::string spelling;
    for (const char byte : bytes) append_utf8(spelling, code_of_byte[static_cast<unsigned char>(byte)]);
    return spelling;
}

bool has_control_shape(std::string_view text) {
    return (text.starts_with("<|") && text.ends_with("|>")) || (text.starts_with("<｜") && text.ends_with("｜>"));
}

void Vocabulary::set(std::int64_t id, std::string_view bytes, TokenKind kind) {
    const std::size_t offset = bytes_.size();
    bytes_ += bytes;
    set_entry(id, offset, kind);
}

void Vocabulary::set_normal(std::int64_t id, std::string_view spelling) {
    const std::size_t offset = bytes_.size();
    const bool spelled = append_spelled_bytes(spelling, bytes_);
    if (!spelled) bytes_.replace(offset, std::string::npos, spelling);
    set_entry(id, offset, spelled ? TokenKind::normal : TokenKind::unused);
}

void Vocabulary::set_added(std::int64_t id, std::string_view text, bool special) {
    require_utf8(text, fmt::format("{}: added token {}", source_, id), ErrorCode::bad_file);
    set(id, text, special || has_control_shape(text) ? TokenKind::control : TokenKind::user_defined);
    entries_[static_cast<std::size_t>(id)].is_special = special;
}

void Vocabulary::set_entry(std::int64_t id, std::size_t offset, TokenKind kind) {
    const std::size_t size = bytes_.size() - offset;
    if (id < 0 || id >= max_tokens) {
        fail(ErrorCode::bad_file, "{}: token id {} is outside 0 to {}", source_, id, max_tokens - 1);
    }
    const bool is_added = kind == TokenKind::control || kind == TokenKind::user_defined;
    if (const std::size_t most = is_added ? max_added_token_bytes : max_token_bytes; size > most) {
        fail(ErrorCode::bad_file, "{}: token {} has {} bytes; the limit is {}", source_, id, size, most);
    }
    const auto position = static_cast<std::size_t>(id);
    if (position >= entries_.size()) entries_.resize(position + 1);
    entries_[position] = {static_cast<std::uint32_t>(offset), static_cast<std::uint16_t>(size),
                          size == 0 ? TokenKind::unused : kind};
}

void Vocabulary::finish() {
    if (std::ranges::find(entries_, TokenKind::normal, &Entry::kind) == entries_.end()) {
        fail(ErrorCode::bad_file, "{}: the vocabulary has no ordinary tokens", source_);
    }
    bytes_.shrink_to_fit();
    entries_.shrink_to_fit();
    by_bytes_ = IndexTable(entries_.size());
    index(TokenKind::byte);
    index(TokenKind::control);
    index(TokenKind::user_defined);
    index(TokenKind::normal);
}

void Vocabulary::index(TokenKind wanted) {
    for (Token token = 0; token < size(); ++token) {
        if (kind(token) != wanted) continue;
        const std::string_view text = bytes(token);
        by_bytes_.insert(by_bytes_.hash_of(text), token, [&](Token other) { return bytes(other) == text; });
    }
}

std::optional<Token> Vocabulary::find(std::string_view text) const {
    const Token token = by_bytes_.find(by_bytes_.hash_of(text), [&](Token other) { return bytes(other) == text; });
    if (token == IndexTable::none) return std::nullopt;
    return token;
}

}  // namespace qwenrt
