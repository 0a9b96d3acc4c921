// Text to tokens and back.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "qwenrt/common.h"

namespace qwenrt {

struct EncodeOptions {
    /// Match control tokens such as <|im_end|>. Leave this off for text that users typed.
    bool parse_control = false;
    /// Begin with exactly one BOS token, if the model wants one.
    bool add_bos = false;
    /// End with the EOS token, if the model wants one. This is for a whole text, and not for a prompt.
    bool add_eos = false;
};

/// Byte-level BPE, or sentencepiece. Immutable, cheap to copy, and safe to use from several threads.
class QWENRT_API Tokenizer {
public:
    struct Impl;
    explicit Tokenizer(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

    /// Reads a model's tokenizer without its weights.
    static Tokenizer load(const std::filesystem::path& model);

    /// Throws invalid_argument, with the offset, if `text` is not UTF-8.
    [[nodiscard]] std::vector<Token> encode(std::string_view text, EncodeOptions options = {}) const;
    /// Valid UTF-8, control tokens included: bytes that form no character become U+FFFD.
    [[nodiscard]] std::string decode(std::span<const Token> tokens) const;

    /// One token's raw bytes, which may be part of a character.
    [[nodiscard]] std::string_view bytes(Token token) const;
    /// The token whose bytes are exactly `text`.
    [[nodiscard]] std::optional<Token> find(std::string_view text) const;
    [[nodiscard]] bool is_control(Token token) const;
    /// Whether the vocabulary marks a control token as special, which keeps it out of answers.
    [[nodiscard]] bool is_special(Token token) const;
    /// Every token that ends generation, in ascending order.
    [[nodiscard]] std::span<const Token> end_tokens() const;
    /// Real tokens. A model may have more rows of logits than this, or a few less.
    [[nodiscard]] int size() const;

    [[nodiscard]] const Impl& impl() const { return *impl_; }

private:
    std::shared_ptr<const Impl> impl_;
};

}  // namespace qwenrt
