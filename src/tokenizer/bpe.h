// Byte-pair encoding of one word.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "tokenizer/index_table.h"
#include "tokenizer/vocabulary.h"

namespace qwenrt {

class MergeTable {
public:
    struct Merge {
        Token left, right, result;
    };

    // `lines` is as in merges.txt: two spelled tokens and a space on each line, the earliest merge first.
    MergeTable(const Vocabulary& vocabulary, std::string_view lines);

    // IndexTable::none for a pair that does not merge.
    [[nodiscard]] std::int32_t rank(Token left, Token right) const;
    [[nodiscard]] const Merge& merge(std::int32_t rank) const { return merges_[static_cast<std::size_t>(rank)]; }
    [[nodiscard]] const std::vector<Merge>& all() const { return merges_; }
    // IndexTable::none for a byte that the vocabulary lacks.
    [[nodiscard]] Token byte_token(char byte) const { return byte_tokens_[static_cast<unsigned char>(byte)]; }
    // rank() of two bytes' tokens. Half of all lookups are these, and their table stays in the cache.
    [[nodiscard]] std::int32_t byte_rank(char left, char right) const { return byte_ranks_[pair_index(left, right)]; }

private:
    static std::size_t pair_index(char left, char right) {
        return (std::size_t{static_cast<unsigned char>(left)} << 8) | static_cast<unsigned char>(right);
    }

    std::array<Token, 256> byte_tokens_{};
    std::vector<std::int32_t> byte_ranks_;
    std::vector<Merge> merges_;  // by rank
    IndexTable by_pair_;
    std::vector<bool> may_merge_;  // by a pair's hash. It turns most pairs away without a cache miss.
};

// Applies the lowest-ranked merge, leftmost first, until none is left: O(n log n). Keeps its scratch between words.
class WordMerger {
public:
    explicit WordMerger(const MergeTable& table) : table_(&table) {}

    void append_tokens(std::string_view word, std::vector<Token>& tokens);

private:
    struct Symbol {
        Token token;  // none once merged into its left neighbour
        std::int32_t previous, next;
    };

    void append_short(std::string_view word, std::vector<Token>& tokens) const;
    void append_long(std::string_view word, std::vector<Token>& tokens);
    Symbol& symbol(std::int32_t position) { return symbols_[static_cast<std::size_t>(position)]; }
    void propose(std::int32_t position);
    void apply(std::int32_t rank, std::int32_t position);

    const MergeTable* table_;
    std::vector<Symbol> symbols_;            // a linked list
    std::vector<std::uint64_t> candidates_;  // a min-heap of rank << 32 | position
};

}  // namespace qwenrt
