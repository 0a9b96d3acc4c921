#include "tokenizer/bpe.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <string>

#include "core/base/fail.h"
#include "core/formats/settings.h"

namespace qwenrt {
namespace {

constexpr std::int32_t none = IndexTable::none;
constexpr std::size_t short_word_bytes = 64;
constexpr std::size_t max_merges = 1 << 21;  // a rank and a position in a short word must fit 32 bits
constexpr int filter_bits = 21;

std::uint64_t pack(std::int32_t high, std::int32_t low) {
    return (static_cast<std::uint64_t>(high) << 32) | static_cast<std::uint32_t>(low);
}

std::size_t filter_index(Token left, Token right) {
    return (pack(left, right) * 0xD6E8FEB86659FD93) >> (64 - filter_bits);
}

std::string_view take_line(std::string_view& lines) {
    std::string_view line = lines.substr(0, lines.find('\n'));
    lines.remove_prefix(std::min(line.size() + 1, lines.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    return line;
}

std::optional<MergeTable::Merge> parse_merge(const Vocabulary& vocabulary, std::string_view line, std::string& bytes) {
    const std::size_t space = line.find(' ');
    bytes.clear();
    if (space == std::string_view::npos || !append_spelled_bytes(line.substr(0, space), bytes)) return std::nullopt;
    const std::size_t left_size = bytes.size();
    if (!append_spelled_bytes(line.substr(space + 1), bytes)) return std::nullopt;

    const std::string_view joined = bytes;
    const auto left = vocabulary.find(joined.substr(0, left_size));
    const auto right = vocabulary.find(joined.substr(left_size));
    const auto result = vocabulary.find(joined);
    if (!left || !right || !result) return std::nullopt;
    return MergeTable::Merge{*left, *right, *result};
}

}  // namespace

MergeTable::MergeTable(const Vocabulary& vocabulary, std::string_view lines) {
    if (static_cast<std::size_t>(std::ranges::count(lines, '\n')) > max_merges) {
        fail(ErrorCode::bad_file, "{} has more than the limit of {} merges", vocabulary.source(), max_merges);
    }
    // Plain text must never become a control token, whatever the file's merges say.
    const auto is_plain = [&](Token token) { return vocabulary.kind(token) != TokenKind::control; };
    for (std::size_t byte = 0; byte < byte_tokens_.size(); ++byte) {
        const auto token = vocabulary.find(std::string(1, static_cast<char>(byte)));
        byte_tokens_[byte] = token && is_plain(*token) ? *token : none;
    }

    merges_.reserve(static_cast<std::size_t>(vocabulary.size()));
    std::string scratch;
    while (!lines.empty()) {
        const std::string_view line = take_line(lines);
        if (line.empty()) continue;
        const auto parsed = parse_merge(vocabulary, line, scratch);
        if (!parsed) {
            fail(ErrorCode::bad_file, "{}: merge {} ({}) is not two tokens of the vocabulary that join into a third",
                 vocabulary.source(), merges_.size() + 1, excerpt(line));
        }
        if (is_plain(parsed->result)) merges_.push_back(*parsed);
    }

    by_pair_ = IndexTable(merges_.size());
    may_merge_.resize(std::size_t{1} << filter_bits);
    for (std::int32_t rank = 0; rank < std::ssize(merges_); ++rank) {
        const Merge& pair = merge(rank);
        may_merge_[filter_index(pair.left, pair.right)] = true;
        by_pair_.insert(pack(pair.left, pair.right), rank, [&](std::int32_t other) {
            return merge(other).left == pair.left && merge(other).right == pair.right;
        });
    }

    byte_ranks_.reserve(byte_tokens_.size() * byte_tokens_.size());
    for (const Token left : byte_tokens_) {
        for (const Token right : byte_tokens_) byte_ranks_.push_back(rank(left, right));
    }
}

std::int32_t MergeTable::rank(Token left, Token right) const {
    if (!may_merge_[filter_index(left, right)]) return none;
    return by_pair_.find(pack(left, right),
                         [&](std::int32_t other) { return merge(other).left == left && merge(other).right == right; });
}

void WordMerger::append_tokens(std::string_view word, std::vector<Token>& tokens) {
    const auto has_token = [this](char byte) { return table_->byte_token(byte) != none; };
    if (word.size() <= short_word_bytes && std::ranges::all_of(word, has_token)) {
        append_short(word, tokens);
    } else {
        append_long(word, tokens);
    }
}

// Scanning a few pairs for the lowest rank is quicker than keeping a heap.
void WordMerger::append_short(std::string_view word, std::vector<Token>& tokens) const {
    // Both by the byte at which a symbol starts. A key is rank << 6 | position, and the largest for none.
    std::array<Token, short_word_bytes> symbols;
    std::array<std::uint32_t, short_word_bytes> keys;
    const auto key = [](std::int32_t rank, std::size_t position) {
        return static_cast<std::uint32_t>(rank) << 6 | static_cast<std::uint32_t>(position);
    };
    std::uint64_t starts = 0;  // a bit for each symbol that is left
    for (std::size_t i = 0; i < word.size(); ++i) {
        symbols[i] = table_->byte_token(word[i]);
        keys[i] = key(i + 1 < word.size() ? table_->byte_rank(word[i], word[i + 1]) : none, i);
        starts |= std::uint64_t{1} << i;
    }
    while (true) {
        std::uint32_t best = key(none, 0);
        for (auto rest = starts; rest != 0; rest &= rest - 1) best = std::min(best, keys[std::countr_zero(rest)]);
        if (best == key(none, 0)) break;

        const std::size_t at = best % short_word_bytes;
        const std::uint64_t before = starts & ((std::uint64_t{1} << at) - 1);
        std::uint64_t after = starts & (~std::uint64_t{1} << at);
        after &= after - 1;  // less the symbol that joins this one
        starts = before | std::uint64_t{1} << at | after;
        symbols[at] = table_->merge(static_cast<std::int32_t>(best / short_word_bytes)).result;
        keys[at] = key(after == 0 ? none : table_->rank(symbols[at], symbols[std::countr_zero(after)]), at);
        if (before != 0) {
            const std::size_t previous = std::bit_width(before) - 1;
            keys[previous] = key(table_->rank(symbols[previous], symbols[at]), previous);
        }
    }
    for (; starts != 0; starts &= starts - 1) tokens.push_back(symbols[std::countr_zero(starts)]);
}

void WordMerger::append_long(std::string_view word, std::vector<Token>& tokens) {
    symbols_.clear();
    for (const char byte : word) {
        const Token token = table_->byte_token(byte);
        const auto position = static_cast<std::int32_t>(symbols_.size());
        // SmolLM2 has no token for some bytes. It was trained with them left out.
        if (token != none) symbols_.push_back({token, position - 1, position + 1});
    }
    if (symbols_.empty()) return;
    symbols_.back().next = none;

    for (std::int32_t position = 0; position < std::ssize(symbols_); ++position) propose(position);
    while (!candidates_.empty()) {
        std::ranges::pop_heap(candidates_, std::greater{});
        const std::uint64_t best = candidates_.back();
        candidates_.pop_back();
        apply(static_cast<std::int32_t>(best >> 32), static_cast<std::int32_t>(best));
    }
    for (std::int32_t position = 0; position != none; position = symbol(position).next) {
        tokens.push_back(symbol(position).token);
    }
}

void WordMerger::propose(std::int32_t position) {
    if (position == none || symbol(position).next == none) return;
    const std::int32_t rank = table_->rank(symbol(position).token, symbol(symbol(position).next).token);
    if (rank == none) return;
    candidates_.push_back(pack(rank, position));
    std::ranges::push_heap(candidates_, std::greater{});
}

void WordMerger::apply(std::int32_t rank, std::int32_t position) {
    const MergeTable::Merge& merge = table_->merge(rank);
    Symbol& left = symbol(position);
    // An earlier merge may have used either half.
    if (left.token != merge.left || left.next == none || symbol(left.next).token != merge.right) return;

    Symbol& right = symbol(left.next);
    left.token = merge.result;
    left.next = right.next;
    right.token = none;
    if (left.next != none) symbol(left.next).previous = position;
    propose(left.previous);
    propose(position);
}

}  // namespace qwenrt
