// Before and after the experts' products.
//
// Routing is one launch of three phases. All blocks score experts; the last to finish with some rows chooses theirs;
// and the last of those sorts the slots. Which slot a choice gets hangs on the order of atomics, but no result hangs on
// its slot. Where the router and the experts are on different devices, each runs only its own phases.
#include "cuda/kernels/tile_operands.cuh"
#include "cuda/launch.cuh"
#include "cuda/routing.h"

namespace qwenrt::cuda {
namespace {

constexpr int threads = 256;
constexpr int warps = threads / warp_size;
// Up to this many rows, a warp has one score, which spreads the weights over most multiprocessors.
constexpr int most_spread_rows = 32;

// Shared memory starts with this. A number for each expert follows, for each warp.
struct alignas(16) Tally {
    bool is_last;
    unsigned slots;
    unsigned groups;
};

template <class T>
__device__ __forceinline__ T* expert_numbers(const Routing& routing, int warp) {
    return &element<T>(shared_memory() + sizeof(Tally), warp * routing.experts);
}

__device__ __forceinline__ float* scores_of(const Routing& routing, int row) {
    return routing.scores + static_cast<std::size_t>(row) * routing.experts;
}

constexpr int scored_experts(const Routing& routing) {
    return routing.experts + (routing.shared_scores != nullptr ? 1 : 0);
}

__device__ __forceinline__ float add_four(float sum, float4 a, float4 b) {
    return fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum))));
}

// A warp's scores, in float32. Each adds the same terms in the same order whatever `rows` and `experts` are.
template <int rows, int experts>
__device__ __forceinline__ void score(const Router& router, const Routing& routing, int first_row, int first_expert) {
    const ProductInput& input = router.input;
    const int scored = scored_experts(routing);
    const float* weights[experts];
#pragma unroll
    for (int e = 0; e < experts; ++e) {
        const int expert = min(first_expert + e, scored - 1);
        weights[e] = expert < routing.experts ? router.weights + expert * input.columns : router.shared_weights;
    }
    if (rows == 1 && lane_index() == 0) prefetch_l2(weights[0], input.columns * sizeof(float));
    await_previous_kernel();
    if (first_expert >= scored) return;

    float sums[rows][experts] = {};
    float squares[rows] = {};
    constexpr int depth = rows == 1 ? 8 : 1;
#pragma unroll depth
    for (int four = lane_index(); four < input.columns / 4; four += warp_size) {
        const float4 norm = element<float4>(input.norm, four);
        float4 own[experts];
#pragma unroll
        for (int e = 0; e < experts; ++e) own[e] = element<float4>(weights[e], four);
#pragma unroll
        for (int r = 0; r < rows; ++r) {
            const float4 x = element<float4>(row_values(input, min(first_row + r, input.rows - 1)), four);
            const float4 normed = make_float4(x.x * norm.x, x.y * norm.y, x.z * norm.z, x.w * norm.w);
            squares[r] = add_four(squares[r], x, x);
#pragma unroll
            for (int e = 0; e < experts; ++e) sums[r][e] = add_four(sums[r][e], own[e], normed);
        }
    }
#pragma unroll
    for (int r = 0; r < rows; ++r) {
        const float factor = norm_factor(input, lane_sum(squares[r]));
#pragma unroll
        for (int e = 0; e < experts; ++e) {
            const float sum = lane_sum(sums[r][e]);
            const int row = first_row + r;
            const int expert = first_expert + e;
            if (lane_index() == 0 && row < input.rows && expert < scored)
                (expert < routing.experts ? scores_of(routing, row)[expert] : routing.shared_scores[row]) =
                    sum * factor;
        }
    }
}

// A warp for the row. A lane reads back only what it has written itself.
__device__ __forceinline__ void choose(const Router& router, const Routing& routing, int row) {
    float* scores = expert_numbers<float>(routing, warp_index());
    float best = -INFINITY;
    for (int expert = lane_index(); expert < routing.experts; expert += warp_size) {
        scores[expert] = __ldcg(scores_of(routing, row) + expert);
        best = max(best, scores[expert]);
    }
    best = lane_max(best);

    std::uint64_t last = 0;
    ExpertChoice* choices = routing.choices + row * routing.used;
    for (int rank = 0; rank < routing.used; ++rank) {
        std::uint64_t key = 0;
        for (int expert = lane_index(); expert < routing.experts; expert += warp_size) {
            const std::uint64_t own = ranking_key(scores[expert], expert);
            if (rank == 0 || own < last) key = max(key, own);
        }
        last = lane_max(key);
        if (lane_index() == rank % warp_size) choices[rank].expert = static_cast<int>(~last);
    }

    // Even where the others do not count, any expert's NaN reaches the row.
    float total = 0;
    for (int expert = lane_index(); expert < routing.experts; expert += warp_size) {
        const bool counts = !router.normalizes || ranking_key(scores[expert], expert) >= last;
        total = fmaf(expf(scores[expert] - best), counts ? 1 : 0, total);
    }
    total = lane_sum(total);
    __syncwarp();
    for (int rank = lane_index(); rank < routing.used; rank += warp_size) {
        const int expert = choices[rank].expert;
        choices[rank] = {expert, rank, expf(scores[expert] - best) / total};
        if (router.input.rows > 1) continue;
        // A lone row's slots need no sorting.
        routing.groups[rank] = {expert, rank, 1};
        routing.slot_rows[rank] = 0;
    }
}

__device__ __forceinline__ void sort(const Router& router, const Routing& routing, Tally& tally) {
    const int slots = router.input.rows * routing.used;
    unsigned* counts = expert_numbers<unsigned>(routing, 0);
    unsigned* next_slots = expert_numbers<unsigned>(routing, 1);
    for (int expert = thread_index(); expert < routing.experts; expert += threads) counts[expert] = 0;
    if (thread_index() == 0) tally.slots = tally.groups = 0;
    __syncthreads();
#pragma unroll 8
    for (int i = thread_index(); i < slots; i += threads) atomicAdd(counts + __ldcg(&routing.choices[i].expert), 1);
    __syncthreads();

    for (int expert = thread_index(); expert < routing.experts; expert += threads) {
        const int count = static_cast<int>(counts[expert]);
        const int first = static_cast<int>(next_slots[expert] = atomicAdd(&tally.slots, count));
        ExpertGroup* group = routing.groups + atomicAdd(&tally.groups, ceil_div(count, router.group_slots));
        for (int done = 0; done < count; done += router.group_slots)
            *group++ = {expert, first + done, min(router.group_slots, count - done)};
    }
    __syncthreads();

    for (int i = static_cast<int>(tally.groups) + thread_index(); i < router.groups; i += threads)
        routing.groups[i] = {};
#pragma unroll 8
    for (int i = thread_index(); i < slots; i += threads) {
        const int slot = static_cast<int>(atomicAdd(next_slots + __ldcg(&routing.choices[i].expert), 1));
        routing.choices[i].slot = slot;
        routing.slot_rows[slot] = i / routing.used;
    }
}

// A block has `rows` rows, and each of its warps `experts` experts.
template <int rows, int experts>
__global__ void __launch_bounds__(threads, 2) route(const Router router, const Routing routing) {
    const int first_row = static_cast<int>(blockIdx.y) * rows;
    if (router.weights != nullptr) {
        score<rows, experts>(router, routing, first_row,
                             (static_cast<int>(blockIdx.x) * warps + warp_index()) * experts);
    } else {
        await_previous_kernel();
    }
    if (router.groups == 0) return;
    Tally& tally = element<Tally>(shared_memory());
    if (!arrives_last(router.arrivals + 1 + blockIdx.y, static_cast<int>(gridDim.x), tally.is_last)) return;
    const int row = first_row + warp_index();
    if (warp_index() < rows && row < router.input.rows) choose(router, routing, row);
    if (router.input.rows > 1 && arrives_last(router.arrivals, static_cast<int>(gridDim.y), tally.is_last))
        sort(router, routing, tally);
}

// A thread for each column of each row.
__global__ void __launch_bounds__(threads) add_experts(const Routing routing, const ExpertOutputs outputs) {
    const int row = static_cast<int>(blockIdx.x);
    const int column = static_cast<int>(blockIdx.y) * threads + thread_index();
    const auto at = [&](int index) { return static_cast<std::size_t>(index) * outputs.width + column; };
    await_previous_kernel();
    if (column >= outputs.width) return;
    const float norm = outputs.next.norm == nullptr ? 1 : outputs.next.norm[column];
    float sum = outputs.residual[at(row)];
#pragma unroll 8
    for (int rank = 0; rank < routing.used; ++rank) {
        const ExpertChoice choice = routing.choices[row * routing.used + rank];
        sum = fmaf(choice.weight, outputs.routed[at(choice.slot)], sum);
    }
    if (routing.shared_scores != nullptr)
        sum = fmaf(1 / (1 + expf(-routing.shared_scores[row])), outputs.shared[at(row)], sum);
    outputs.residual[at(row)] = sum;
    if (outputs.next.operand.values != nullptr) write_operand(outputs.next, row, column, sum, norm, true);
}

}  // namespace

void launch_route(const Queue& queue, const Router& router, const Routing& routing) {
    const bool spreads = router.input.rows <= most_spread_rows;
    const int scored = router.weights != nullptr ? scored_experts(routing) : 1;
    const dim3 blocks(ceil_div(scored, spreads ? warps : 4 * warps), ceil_div(router.input.rows, spreads ? 1 : warps));
    launch(queue, spreads ? route<1, 1> : route<warps, 4>,
           {blocks, threads, sizeof(Tally) + sizeof(float) * warps * routing.experts, true}, router, routing);
}

void launch_add_experts(const Queue& queue, const Routing& routing, const ExpertOutputs& outputs) {
    launch(queue, add_experts, {dim3(outputs.rows, ceil_div(outputs.width, threads)), threads, 0, true}, routing,
           outputs);
}

}  // namespace qwenrt::cuda
