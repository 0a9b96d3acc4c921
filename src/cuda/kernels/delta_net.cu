// Gated DeltaNet, position by position.
//
// Decode rows take one launch, in which a block has all of a value head. A prompt takes three, so that the serial one
// does nothing but the recurrence, with four columns of S to a warp.
#include <algorithm>

#include "cuda/kernels/delta_rule.cuh"
#include "cuda/launch.cuh"

namespace qwenrt::cuda {
namespace {

// --- Decode rows ---

constexpr int decode_run = 8;  // positions

template <int size>
struct DecodeMemory {
    DeltaToken<size, size> tokens[decode_run];
    bool is_last;
};

// The convolution's weights and the history, which the previous kernel does not write.
__device__ __forceinline__ void prefetch_taps(const DeltaNet& net, const DeltaSegment& segment, int head) {
    const int row = thread_index() / 3;
    if (row >= history_rows + convolution_taps) return;
    const float* first =
        row < history_rows ? segment.history_row(row) : net.convolution + (row - history_rows) * net.shape.channels();
    prefetch_l2(first + segment.channel_of(head, thread_index() % 3), sizeof(float) * net.shape.head_size);
}

// Value heads share their queries and keys, so the last of them to be done with the history saves those.
__device__ __forceinline__ void save_history(const DeltaNet& net, const StateEntry& entry, int head, bool& is_last) {
    const DeltaSegment segment(net, entry);
    unsigned* arrivals = net.arrivals + entry.use.slot * net.shape.key_heads + net.shape.key_head_of(head);
    const int parts = net.shape.group() == 1 || arrives_last(arrivals, net.shape.group(), is_last) ? 3 : 1;
    // From the last warp down, since the first ones have had rows to finish.
#pragma unroll 1
    for (int task = block_warps() - 1 - warp_index(); task < (entry.end - segment.first_saved()) * parts;
         task += block_warps()) {
        const int position = segment.first_saved() + task / parts;
        segment.save_head(position, segment.channel_of(head, 2 - task % parts));
        if (task % parts == 0) segment.save_rates(position, head);
    }
}

// The grid has blocks for as many segments as rows, for the graph's sake. S is on its way while the previous kernel
// still runs.
template <int size>
__global__ void __launch_bounds__(2 * size, 2) delta_decode(const __grid_constant__ DeltaNet net, int rows) {
    using Columns = StateColumns<size, 4>;
    constexpr int warps = size / Columns::warp_columns;
    start_next_kernel();
    const int index = static_cast<int>(blockIdx.x) / net.shape.value_heads;
    const int head = static_cast<int>(blockIdx.x) % net.shape.value_heads;
    const StateEntry entry = index < rows ? net.entries[index] : StateEntry{};
    if (entry.end == 0) return await_previous_kernel();
    const DeltaSegment segment(net, entry);
    auto& memory = element<DecodeMemory<size>>(shared_memory());
    prefetch_taps(net, segment, head);
    Columns columns(segment.matrix(head), 0, entry.use.from == 0);
    await_previous_kernel();

#pragma unroll 1
    for (int first = entry.use.from, end = 0; first < entry.end; first = end) {
        end = segment.run_end(first, decode_run);
        __syncthreads();
#pragma unroll 1
        for (int task = warp_index(); task < 4 * (end - first); task += warps) {
            auto& token = memory.tokens[task / 4];
            const int part = task % 4;
            if (part < 3) {
                float* out = part == 0 ? token.query : part == 1 ? token.key : token.value;
                segment.convolve(first + task / 4, segment.channel_of(head, part), out);
            } else if (lane_index() == 0) {
                token.rates = segment.rates(first + task / 4, head);
            }
        }
        __syncthreads();
#pragma unroll 1
        for (auto* token = memory.tokens; token < memory.tokens + (end - first); ++token) {
            const auto answers = columns.take(*token);
            __syncwarp();
            if (lane_index() < 4) element<typename Columns::Values>(token->value + Columns::column()) = answers;
        }
        if (end == entry.use.to) columns.store();
        __syncthreads();
#pragma unroll 1
        for (int position = max(first, entry.first_position) + warp_index(); position < end; position += warps)
            segment.finish(position, head, memory.tokens[position - first].value);
    }
    save_history(net, entry, head, memory.is_last);
}

template <int size>
void launch_decode(const Queue& queue, const DeltaNet& net, int rows) {
    // As tile_product.cu explains: a block for each multiprocessor, too large for a third to join it and another.
    const bool shares_with_products = rows <= max_tile_tokens && queue.overlap;
    const int blocks =
        std::max(rows * net.shape.value_heads, shares_with_products ? queue.hardware.multiprocessors : 0);
    const std::size_t bytes =
        std::max<std::size_t>(sizeof(DecodeMemory<size>), shares_with_products ? queue.hardware.shared_bytes / 3 : 0);
    launch(queue, delta_decode<size>, {dim3(blocks), 2 * size, bytes, true}, net, rows);
}

// --- Prompts ---

constexpr int prompt_warps = 4;
constexpr int warp_heads = 4;  // of one position, before and after the scan
constexpr int scan_run = 16;   // positions
constexpr int scan_columns = prompt_warps * StateColumns<max_delta_head_size, 1>::warp_columns;

// Of the position that a block has.
__device__ __forceinline__ const StateEntry& find_entry(const DeltaPrompts& prompts) {
    const StateEntry* entry = prompts.net.entries + prompts.first_entry + prompts.segments - 1;
    while (entry->first_prepared > static_cast<int>(blockIdx.x)) --entry;
    return *entry;
}

__device__ __forceinline__ int block_position(const StateEntry& entry) {
    return entry.use.from + static_cast<int>(blockIdx.x) - entry.first_prepared;
}

__device__ __forceinline__ float* prepared_at(const DeltaPrompts& prompts, const StateEntry& entry, int position) {
    return prompts.prepared + static_cast<std::size_t>(entry.first_prepared + position - entry.use.from) *
                                  prepared_width(prompts.net.shape);
}

// Calls use(head) for the warp's share of a position's heads.
template <class Use>
__device__ __forceinline__ void for_own_heads(int heads, const Use& use) {
#pragma unroll 1
    for (int head = static_cast<int>(blockIdx.y) * prompt_warps + warp_index(); head < heads;
         head += static_cast<int>(gridDim.y) * prompt_warps)
        use(head);
}

__global__ void __launch_bounds__(prompt_warps* warp_size) delta_prepare(const __grid_constant__ DeltaPrompts prompts) {
    const DeltaNetShape& shape = prompts.net.shape;
    const StateEntry entry = find_entry(prompts);
    const DeltaSegment segment(prompts.net, entry);
    const int position = block_position(entry);
    float* out = prepared_at(prompts, entry, position);
    await_previous_kernel();
    for_own_heads(2 * shape.key_heads + shape.value_heads,
                  [&](int head) { segment.convolve(position, head * shape.head_size, out + head * shape.head_size); });
    for (int head = thread_index(); blockIdx.y == 0 && head < shape.value_heads; head += prompt_warps * warp_size)
        element<DeltaRates>(out + shape.channels(), head) = segment.rates(position, head);
}

// A block has some columns of one value head of one segment. S'q takes the place of the prepared values.
template <int size>
__global__ void __launch_bounds__(prompt_warps* warp_size, 4) delta_scan(const __grid_constant__ DeltaPrompts prompts) {
    using Columns = StateColumns<size, 1>;
    using Token = DeltaToken<size, scan_columns>;
    const DeltaNetShape& shape = prompts.net.shape;
    const int first_column = static_cast<int>(blockIdx.x) * scan_columns;
    const int head = static_cast<int>(blockIdx.y);
    const StateEntry entry = prompts.net.entries[prompts.first_entry + blockIdx.z];
    const DeltaSegment segment(prompts.net, entry);
    const int queries = segment.channel_of(head, 0);
    const int values = segment.channel_of(head, 2) + first_column;
    const auto start_copy = [&](int first, Token* tokens) {
        const int four = 4 * lane_index();
        const int end = segment.run_end(first, scan_run);
#pragma unroll 1
        for (int position = first + warp_index(); position < end; position += prompt_warps) {
            Token& token = tokens[position - first];
            const float* row = prepared_at(prompts, entry, position);
            if (four < size) copy_async(token.query + four, row + queries + four);
            if (four < size) copy_async(token.key + four, row + shape.key_width() + queries + four);
            if (four < scan_columns) copy_async(token.value + four, row + values + four);
            if (four == 0) copy_async(&token.rates, &element<DeltaRates>(row + shape.channels(), head));
        }
        copy_async_commit();
    };
    await_previous_kernel();
    Token* const runs = &element<Token>(shared_memory());
    start_copy(entry.use.from, runs);
    Columns columns(segment.matrix(head), first_column, entry.use.from == 0);

#pragma unroll 1
    for (int first = entry.use.from, end = 0, turn = 0; first < entry.end; first = end, turn ^= 1) {
        end = segment.run_end(first, scan_run);
        copy_async_wait<0>();
        __syncthreads();
        start_copy(end, runs + (turn ^ 1) * scan_run);
        float* out = prepared_at(prompts, entry, first) + values + Columns::column();
        // Unrolled, so that one position's S'q fills the time that the next waits for its shuffles.
#pragma unroll 4
        for (int i = 0; i < end - first; ++i, out += prepared_width(shape)) {
            const float answer = columns.take(runs[turn * scan_run + i]).at[0];
            if (lane_index() < 4) *out = answer;
        }
        if (end == entry.use.to) columns.store();
    }
}

__global__ void __launch_bounds__(prompt_warps* warp_size) delta_finish(const __grid_constant__ DeltaPrompts prompts) {
    const DeltaNetShape& shape = prompts.net.shape;
    const StateEntry entry = find_entry(prompts);
    const DeltaSegment segment(prompts.net, entry);
    const int position = block_position(entry);
    await_previous_kernel();
    if (position < entry.first_position) return;
    for_own_heads(shape.value_heads, [&](int head) {
        segment.finish(position, head, prepared_at(prompts, entry, position) + segment.channel_of(head, 2));
    });
    if (position < segment.first_saved()) return;
    for_own_heads(2 * shape.key_heads + shape.value_heads, [&](int head) {
        segment.save_head(position, head * shape.head_size);
        if (head < shape.value_heads) segment.save_rates(position, head);
    });
}

template <int size>
void launch_scan(const Queue& queue, const DeltaPrompts& prompts) {
    const dim3 blocks(size / scan_columns, prompts.net.shape.value_heads, prompts.segments);
    launch(queue, delta_scan<size>,
           {blocks, prompt_warps * warp_size, 2 * scan_run * sizeof(DeltaToken<size, scan_columns>)}, prompts);
}

}  // namespace

void launch_delta_decode(const Queue& queue, const DeltaNet& net, int rows) {
    const int size = net.shape.head_size;
    (size == 32 ? launch_decode<32> : size == 64 ? launch_decode<64> : launch_decode<128>)(queue, net, rows);
}

void launch_delta_prompts(const Queue& queue, const DeltaPrompts& prompts) {
    const DeltaNetShape& shape = prompts.net.shape;
    const auto grid = [&](int heads) {
        return Grid{dim3(prompts.positions, ceil_div(heads, prompt_warps * warp_heads)), prompt_warps * warp_size};
    };
    const int size = shape.head_size;
    launch(queue, delta_prepare, grid(2 * shape.key_heads + shape.value_heads), prompts);
    (size == 32 ? launch_scan<32> : size == 64 ? launch_scan<64> : launch_scan<128>)(queue, prompts);
    launch(queue, delta_finish, grid(shape.value_heads), prompts);
}

}  // namespace qwenrt::cuda
