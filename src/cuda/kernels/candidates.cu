// The best logits of each output: blocks sort their share and keep its top, until one block is left.
#include <utility>

#include "core/base/numbers.h"
#include "cuda/kernels.h"
#include "cuda/kernels/warp.cuh"
#include "cuda/launch.cuh"
#include "cuda/scratch.h"

namespace qwenrt::cuda {
namespace {

constexpr int threads = 512;

__device__ __forceinline__ CandidateKey key_of(const CandidateSearch& search, std::size_t output, int token) {
    constexpr std::uint32_t exponent_bits = 0x7f800000;
    constexpr std::uint32_t sign_bit = 0x80000000;
    float logit = search.logits[output * search.vocabulary + token];
    if ((__float_as_uint(logit) & exponent_bits) == exponent_bits) return non_finite_logit;

    const std::uint32_t* query = search.queries + output * search.query_words;
    const unsigned marks = query[query_header_words + token / 16] >> (token % 16 * 2);
    if (token >= static_cast<int>(query[0]) || (marks & banned_bit) != 0) return no_candidate;
    if ((marks & penalized_bit) != 0) {
        const float penalty = __uint_as_float(query[1]);
        logit = logit > 0 ? logit / penalty : logit * penalty;
    }
    const std::uint32_t bits = logit == 0 ? 0 : __float_as_uint(logit);  // the two zeros tie
    const CandidateKey ordered = (bits & sign_bit) != 0 ? ~bits : bits | sign_bit;
    return ordered << 32 | ~static_cast<std::uint32_t>(token);
}

// One step of a bitonic sort, on the first `size` keys: runs of `run` keys fall and rise in turn.
__device__ __forceinline__ void compare_keys(CandidateKey* keys, int size, int run, int distance) {
    for (int pair = thread_index(); pair < size / 2; pair += threads) {
        const int first = 2 * pair - (pair & (distance - 1));
        const CandidateKey a = keys[first];
        const CandidateKey b = keys[first + distance];
        if ((a < b) == ((first & run) == 0)) {
            keys[first] = b;
            keys[first + distance] = a;
        }
    }
    __syncthreads();
}

// `in` is [outputs, in_count], or null for the logits themselves. `out` is [outputs, blocks, search.count].
// `size` is a power of two.
__global__ void __launch_bounds__(threads)
    keep_best(const CandidateSearch search, const CandidateKey* in, int in_count, int size, CandidateKey* out) {
    await_previous_kernel();
    auto* keys = reinterpret_cast<CandidateKey*>(shared_memory());
    const std::size_t output = blockIdx.x;
    for (int i = thread_index(); i < size; i += threads) {
        const int index = static_cast<int>(blockIdx.y) * size + i;
        CandidateKey key = no_candidate;
        if (index < in_count) key = in == nullptr ? key_of(search, output, index) : in[output * in_count + index];
        keys[i] = key;
    }
    __syncthreads();
    for (int run = 2; run <= size; run *= 2) {
        for (int distance = run / 2; distance > 0; distance /= 2) compare_keys(keys, size, run, distance);
    }
    out += (output * gridDim.y + blockIdx.y) * search.count;
    if (thread_index() < search.count) out[thread_index()] = keys[thread_index()];
}

}  // namespace

const CandidateKey* launch_candidates(const Queue& queue, const CandidateSearch& search, CandidateKey* scratch,
                                      CandidateKey* other_scratch) {
    static_assert(max_candidates <= threads);
    const CandidateKey* in = nullptr;
    for (int count = search.vocabulary;;) {
        int size = max_candidates;
        while (size < count && size < sort_size) size *= 2;
        const int blocks = ceil_div(count, size);
        launch(queue, keep_best, {dim3(search.outputs, blocks), threads, size * sizeof(CandidateKey)}, search, in,
               count, size, scratch);
        if (blocks == 1) return scratch;
        in = scratch;
        count = blocks * search.count;
        std::swap(scratch, other_scratch);
    }
}

}  // namespace qwenrt::cuda
