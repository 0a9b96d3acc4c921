// The best logits of each output, by thresholds and without a sort.
//
// If keys are cut into sets, the k-th greatest of the sets' maximums is a lower bound of the k-th greatest key, and
// only k sets reach it. The first kernel finds the maximum of each run of tokens. The second applies that bound to its
// threads' shares of the runs, and then to the runs. What is left is seldom much more than k, and is ranked by
// counting.
#include "core/base/numbers.h"
#include "cuda/kernels.h"
#include "cuda/kernels/warp.cuh"
#include "cuda/launch.cuh"
#include "cuda/scratch.h"

namespace qwenrt::cuda {
namespace {

struct RunSummary {
    CandidateKey best;
    std::uint32_t penalized;
    std::uint32_t banned;
    std::uint32_t biased;
    int first_bias;
};
static_assert(sizeof(RunSummary) == run_summary_bytes && run_tokens == warp_size);

__device__ __forceinline__ int run_count(const CandidateSearch& search) {
    return ceil_div(search.vocabulary, int{run_tokens});
}

__device__ __forceinline__ RunSummary* summaries_of(const CandidateSearch& search) {
    return &element<RunSummary>(search.scratch, std::size_t{blockIdx.x} * run_count(search));
}

// Past the vocabulary's end, the last one again.
__device__ __forceinline__ float logit_of(const CandidateSearch& search, int token) {
    return search.logits[std::size_t{blockIdx.x} * search.vocabulary + min(token, search.vocabulary - 1)];
}

__device__ __forceinline__ CandidateKey key_of(const CandidateSearch& search, int token, const QueryEntry& query,
                                               const RunSummary& run) {
    constexpr std::uint32_t exponent_bits = 0x7f800000;
    const std::uint32_t own_bit = 1U << token % run_tokens;
    float logit = logit_of(search, token);
    if ((__float_as_uint(logit) & exponent_bits) == exponent_bits) return non_finite_logit;
    if (token >= query.real_tokens || (run.banned & own_bit) != 0) return no_candidate;
    if ((run.penalized & own_bit) != 0) logit = logit > 0 ? logit / query.repeat_penalty : logit * query.repeat_penalty;
    if ((run.biased & own_bit) != 0)
        logit += __int_as_float(search.tables.pages[run.first_bias + __popc(run.biased & (own_bit - 1))]);
    return ranking_key(logit, token);
}

constexpr int summary_threads = 256;
constexpr int run_lanes = 4;
constexpr int block_runs = summary_threads / run_lanes;

__global__ void __launch_bounds__(summary_threads) summarize_runs(const CandidateSearch search) {
    const QueryEntry query = search.tables.queries[blockIdx.x];
    const int first_run = static_cast<int>(blockIdx.y) * block_runs;
    auto* runs = reinterpret_cast<RunSummary*>(shared_memory());
    if (thread_index() < block_runs) runs[thread_index()] = {};
    __syncthreads();
    for (int i = thread_index(); i < query.marks; i += summary_threads) {
        const RunMarks marks = element<RunMarks>(search.tables.pages + query.first_mark, i);
        if (marks.run >= first_run && marks.run < first_run + block_runs)
            runs[marks.run - first_run] = {0, marks.penalized, marks.banned, marks.biased, marks.first_bias};
    }
    __syncthreads();
    await_previous_kernel();
    if (query.count == 0) return;

    const int run = first_run + thread_index() / run_lanes;
    RunSummary summary = runs[thread_index() / run_lanes];
    if (query.has_mask != 0 && run < run_count(search))
        summary.banned |= ~search.masks[std::size_t{blockIdx.x} * run_count(search) + run];
#pragma unroll
    for (int i = 0; i < run_tokens; i += run_lanes) {
        const int token = run * run_tokens + i + thread_index() % run_lanes;
        summary.best = max(summary.best, key_of(search, token, query, summary));
    }
    summary.best = lane_max<run_lanes>(summary.best);
    if (thread_index() % run_lanes == 0 && run < run_count(search)) summaries_of(search)[run] = summary;
}

// A thread of the second kernel has at most this many runs, so no more keys pass a bound than this for each candidate.
constexpr int set_size = run_tokens;

struct Selection {
    CandidateKey passed[max_candidates * set_size];
    CandidateKey best[max_candidates];  // falling; no_candidate where there are too few
    unsigned count;
};

// The order in which keys arrive changes nothing, as they are distinct.
__device__ __forceinline__ void offer(Selection& selection, CandidateKey key, CandidateKey bound) {
    if (key >= bound && key != no_candidate) selection.passed[atomicAdd(&selection.count, 1U)] = key;
}

// Empties `passed` into `best`, and returns the last of the `wanted`.
__device__ __forceinline__ CandidateKey rank(Selection& selection, int wanted) {
    __syncthreads();
    const auto count = static_cast<int>(selection.count);
    if (thread_index() >= count && thread_index() < wanted) selection.best[thread_index()] = no_candidate;
    for (int own = thread_index(); own < count; own += static_cast<int>(blockDim.x)) {
        const CandidateKey key = selection.passed[own];
        int greater = 0;
        for (int first = 0; first < count && greater < wanted; first += 8) {
#pragma unroll
            for (int i = first; i < first + 8; ++i) greater += i < count && selection.passed[i] > key ? 1 : 0;
        }
        if (greater < wanted) selection.best[greater] = key;
    }
    __syncthreads();
    if (thread_index() == 0) selection.count = 0;
    __syncthreads();
    return selection.best[wanted - 1];
}

__global__ void __launch_bounds__(1024) select_candidates(const CandidateSearch search) {
    const QueryEntry query = search.tables.queries[blockIdx.x];
    Selection& selection = element<Selection>(shared_memory());
    if (thread_index() == 0) selection.count = 0;
    __syncthreads();
    await_previous_kernel();
    if (query.count == 0) return;
    const RunSummary* runs = summaries_of(search);
    CandidateKey* out = search.best + std::size_t{blockIdx.x} * max_candidates;
    const auto for_own_runs = [&](const auto& use) {
#pragma unroll 8
        for (int run = thread_index(); run < run_count(search); run += static_cast<int>(blockDim.x))
            use(runs[run].best);
    };

    CandidateKey own = no_candidate;
    for_own_runs([&](CandidateKey key) { own = max(own, key); });
    // Each thread that has met a logit that is not finite offers a key of its own, above any other.
    offer(selection, own == non_finite_logit ? own - thread_index() : own, no_candidate);
    CandidateKey bound = rank(selection, query.count);
    if (selection.best[0] >> 32 == non_finite_logit >> 32) {
        if (thread_index() == 0) out[0] = non_finite_logit;
        return;
    }
    if (query.count > 1) {
        for_own_runs([&](CandidateKey key) { offer(selection, key, bound); });
        bound = rank(selection, query.count);
        for (int i = warp_index(); i < query.count && selection.best[i] != no_candidate; i += block_warps()) {
            const auto run = static_cast<int>(~static_cast<std::uint32_t>(selection.best[i]) / run_tokens);
            const int token = run * run_tokens + lane_index();
            offer(selection, key_of(search, token, query, runs[run]), bound);
        }
        rank(selection, query.count);
    }
    if (thread_index() < query.count) out[thread_index()] = selection.best[thread_index()];
}

}  // namespace

void launch_candidates(const Queue& queue, const CandidateSearch& search) {
    const int runs = ceil_div(search.vocabulary, run_tokens);
    launch(queue, summarize_runs,
           {dim3(search.outputs, ceil_div(runs, block_runs)), summary_threads, block_runs * sizeof(RunSummary), true},
           search);
    // The largest vocabulary, of 2^20 rows, takes 1,024.
    const int threads = std::max(2 * max_candidates, round_up(ceil_div(runs, set_size), warp_size));
    launch(queue, select_candidates, {dim3(search.outputs), threads, sizeof(Selection), true}, search);
}

}  // namespace qwenrt::cuda
