// Encoding with the sentencepiece library, for the BPE vocabularies of Llama 2 and its kin.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/piece_model.h"
#include "tokenizer/vocabulary.h"

namespace sentencepiece {
class SentencePieceProcessor;
}

namespace qwenrt {

// Which runs of text, between added tokens, are given a space in front.
enum class SpacePrefix { never, first, always };

// What such a model has in place of merges and patterns.
struct PieceRules {
    std::vector<float> scores;  // by token; the piece with the highest forms first
    std::optional<Token> unknown;
    SpacePrefix prefix = SpacePrefix::always;
    bool prefixes_spaces = true;  // a run that begins with a space gets another
};

// Files spell a space as U+2581 and a byte as <0x0A>. The vocabulary holds what they stand for.
void set_piece(Vocabulary& vocabulary, Token token, std::string_view piece, PieceType type);
std::string piece_spelling(const Vocabulary& vocabulary, Token token);

struct TokenizerParts;

// tokenizer.model, with the vocabulary not yet finished.
TokenizerParts read_tokenizer_model(const std::filesystem::path& path);

class PieceEncoder {
public:
    PieceEncoder(const Vocabulary& vocabulary, PieceRules rules);

    [[nodiscard]] const PieceRules& rules() const { return rules_; }
    // Patterns that cut text only where no piece spans the cut.
    [[nodiscard]] const std::vector<std::string>& word_patterns() const { return word_patterns_; }

    // A run of text as it is to be split into words.
    [[nodiscard]] std::string prepare(std::string_view run, bool is_first) const;
    void append_tokens(std::string_view word, std::vector<Token>& tokens) const;

private:
    PieceRules rules_;
    std::vector<std::string> word_patterns_;
    std::vector<Token> tokens_;  // by the library's ids. It knows no added token, so no text can forge one.
    std::shared_ptr<sentencepiece::SentencePieceProcessor> processor_;
};

}  // namespace qwenrt
