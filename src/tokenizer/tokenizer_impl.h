#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "qwenrt/tokenizer.h"
#include "tokenizer/added_tokens.h"
#include "tokenizer/bpe.h"
#include "tokenizer/pre_tokenizer.h"
#include "tokenizer/sentencepiece.h"
#include "tokenizer/vocabulary.h"

namespace qwenrt {

namespace grammar {
class Store;
}

// What a checkpoint says about its tokenizer, whatever the format.
struct TokenizerParts {
    Vocabulary vocabulary;
    std::string merges = {};  // lines, as in merges.txt
    SplitRules rules = {};
    std::optional<PieceRules> pieces = {};      // a sentencepiece model has these instead of the two above
    std::vector<Token> matched_after_nfc = {};  // added tokens marked "normalized"
    std::optional<Token> added_bos = {};        // empty if the model wants none
    std::optional<Token> added_eos = {};        // likewise
    std::vector<Token> end_tokens = {};         // those that the files declare
};

// Throws invalid_argument for more text than one call takes.
void check_text_size(std::size_t bytes, std::size_t most_mib, std::string_view what);

struct Tokenizer::Impl {
    // The vocabulary is finished, and holds every token that the other parts name.
    explicit Impl(TokenizerParts parts);

    // `text` is valid UTF-8.
    [[nodiscard]] std::vector<Token> encode(std::string_view text, Untrusted untrusted, bool add_bos) const;

    Vocabulary vocabulary;
    MergeTable merges;
    SplitRules rules;
    std::optional<PieceEncoder> pieces;
    PreTokenizer pre_tokenizer;
    AddedTokens added_before_nfc;
    AddedTokens added_after_nfc;
    std::optional<Token> added_bos, added_eos;
    std::vector<Token> end_tokens;

    mutable std::mutex grammars_mutex;
    mutable std::shared_ptr<grammar::Store> grammars;  // made when first needed
};

}  // namespace qwenrt
