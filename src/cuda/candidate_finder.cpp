#include "cuda/candidate_finder.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace qwenrt::cuda {
namespace {

Candidate decode_key(CandidateKey key) {
    constexpr std::uint32_t sign_bit = 0x80000000;
    const auto ordered = static_cast<std::uint32_t>(key >> 32);
    const std::uint32_t bits = (ordered & sign_bit) != 0 ? ordered ^ sign_bit : ~ordered;
    return {static_cast<Token>(~key), std::bit_cast<float>(bits)};
}

}  // namespace

void CandidateFinder::upload_masks(const Stream& stream, std::span<const Output> outputs) const {
    const std::size_t words = mask_words(vocabulary_);
    auto* next = host_masks_.data<std::uint32_t>();
    for (const Output& output : outputs) std::ranges::copy(output.query.allowed, std::exchange(next, next + words));
    stream.copy(masks_.data(), host_masks_.data(), outputs.size() * words * sizeof(std::uint32_t),
                cudaMemcpyHostToDevice);
}

void CandidateFinder::search(const Queue& queue, const StepTables& tables, int outputs, const float* logits,
                             int width) const {
    launch_candidates(
        queue, {logits, tables, masks_.data<std::uint32_t>(), outputs, width, work_, best_.data<CandidateKey>()});
}

Candidates CandidateFinder::result(int output, int count) const {
    Candidates found;
    for (const CandidateKey key :
         std::span(best_.data<CandidateKey>() + std::ptrdiff_t{output} * max_candidates, count)) {
        if (key == non_finite_logit) return {.finite = false};
        if (key != no_candidate) found.best.push_back(decode_key(key));
    }
    return found;
}

}  // namespace qwenrt::cuda
