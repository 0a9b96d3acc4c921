#include "cuda/candidate_finder.h"

#include <algorithm>
#include <bit>

#include "core/base/fail.h"

namespace qwenrt::cuda {
namespace {

Candidate decode_key(CandidateKey key) {
    constexpr std::uint32_t sign_bit = 0x80000000;
    const auto ordered = static_cast<std::uint32_t>(key >> 32);
    const std::uint32_t bits = (ordered & sign_bit) != 0 ? ordered ^ sign_bit : ~ordered;
    return {static_cast<Token>(~key), std::bit_cast<float>(bits)};
}

}  // namespace

CandidateFinder::CandidateFinder(int vocabulary, const ScratchSizes& sizes, const Stream& stream)
    : vocabulary_(vocabulary),
      stream_(stream),
      queries_(sizes.candidate_queries, "sampling masks"),
      scratch_(sizes.candidate_keys, "sampling candidates"),
      other_scratch_(sizes.candidate_keys, "sampling candidates") {}

void CandidateFinder::search(const Queue& queue, std::span<const Output> outputs, const float* logits) {
    counts_.clear();
    for (const Output& output : outputs) counts_.push_back(output.query.count);
    const int count = counts_.empty() ? 0 : std::ranges::max(counts_);
    if (count > max_candidates) {
        fail(ErrorCode::invalid_argument, "{} candidates were asked for, and the limit is {}", count, max_candidates);
    }
    keys_.resize(outputs.size() * count);
    if (count == 0) return;

    upload_queries(outputs);
    const CandidateSearch search{
        logits, queries_.data<std::uint32_t>(), query_words(vocabulary_), static_cast<int>(outputs.size()), vocabulary_,
        count};
    stream_.download(std::span(keys_), launch_candidates(queue, search, scratch_.data<CandidateKey>(),
                                                         other_scratch_.data<CandidateKey>()));
}

void CandidateFinder::upload_queries(std::span<const Output> outputs) {
    query_words_.assign(outputs.size() * query_words(vocabulary_), 0);
    std::uint32_t* words = query_words_.data();
    for (const Output& output : outputs) {
        const auto mark = [&](std::span<const Token> tokens, unsigned bit) {
            for (const Token token : tokens) words[query_header_words + token / 16] |= bit << (token % 16 * 2);
        };
        words[0] = output.query.real_tokens;
        words[1] = std::bit_cast<std::uint32_t>(output.query.repeat_penalty);
        mark(output.query.penalized, penalized_bit);
        mark(output.query.banned, banned_bit);
        words += query_words(vocabulary_);
    }
    stream_.upload<std::uint32_t>(queries_.data(), query_words_);
}

Candidates CandidateFinder::result(int output) const {
    const int count = counts_.at(output);
    Candidates found;
    for (const CandidateKey key : std::span(keys_).subspan(output * (keys_.size() / counts_.size()), count)) {
        if (key == non_finite_logit) return {.finite = false};
        if (key != no_candidate) found.best.push_back(decode_key(key));
    }
    return found;
}

}  // namespace qwenrt::cuda
