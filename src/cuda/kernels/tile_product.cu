// Products of 1 to 16 tokens on BF16 tensor cores, at the speed of memory.
//
// A block has whole strips, and each of its warps an equal run of their splits: one range of tiles, which the warp
// streams through its own ring in shared memory. Warps meet once, at the end, where the splits' sums are added in
// order.
//
// With dependent launches, a multiprocessor holds one block of the running kernel and one of the next, whose ring fills
// meanwhile. That needs every kernel to take between a third and a half of the registers, and to have a block for each
// multiprocessor, idle or not. Otherwise blocks of one kernel pile up where there is room, and 15% of the speed is
// lost.
#include <algorithm>

#include "cuda/kernels/tile_operands.cuh"
#include "cuda/launch.cuh"

namespace qwenrt::cuda {
namespace {

struct Header {
    std::uint64_t barriers[max_tile_warps][2];
    float factors[max_tile_tokens];
};
static_assert(sizeof(Header) == tile_header_bytes);

struct Schedule {
    int blocks[max_parts];
    int busy_blocks;
    int expert_strips;
    int ring_bytes;
    // All parts share these.
    int pitch;
    int strip_tiles;
    int split_starts[max_tile_splits + 1];
};

// What a lane multiplies with another strip's groups.
__device__ const uint4 zero_inputs[Operand::span_values / 8] = {};

// Tiles on their way into one warp's shared memory: by cp.async, or from sm_90 on by bulk copies.
template <TensorType type>
class Ring {
public:
    __device__ __forceinline__ Ring(const Schedule& schedule, const TiledMatrix& matrix, int warp, TileCursor first,
                                    int tiles)
        : schedule_(schedule),
          matrix_(matrix),
          slots_(reinterpret_cast<std::byte*>(shared_memory() + sizeof(Header) + warp * schedule.ring_bytes)),
          barriers_(element<Header>(shared_memory()).barriers[warp]),
          data_(matrix.data),
          next_(first),
          tile_(first.tile(schedule.pitch)),
          left_(tiles) {
        if (is_bulk() && lane_index() < stages) init_copy_barrier(barriers_ + lane_index());
#pragma unroll 1
        for (int stage = 0; stage < stages; ++stage) request(stage);
    }

    __device__ __forceinline__ const std::byte* front() const {
        if (is_bulk()) {
            await_copy_barrier(barriers_ + stage(), taken_ / stages % 2);
        } else {
            copy_async_wait<stages - 1>();
            __syncwarp();
        }
        return slots_ + stage() * bytes;
    }

    __device__ __forceinline__ void pop() {
        request(stage());
        ++taken_;
    }

private:
    static constexpr int stages = ring_stages(type);
    static constexpr int bytes = tile_bytes(type);

    static __device__ __forceinline__ bool is_bulk() { return Format<type>::quantized && has_bulk_copies(); }
    __device__ __forceinline__ int stage() const { return static_cast<int>(taken_ % stages); }

    __device__ __forceinline__ void request(int stage) {
        __syncwarp();
        std::byte* slot = slots_ + stage * bytes;
        if (left_-- > 0) {
            if constexpr (!Format<type>::quantized) {
                copy_row_tile(slot, matrix_, next_);
            } else if (is_bulk()) {
                copy_bulk(slot, data_ + TileLayout<type>::offset(tile_), bytes, barriers_ + stage);
            } else {
                copy_packed_tile<type>(slot, data_, tile_);
            }
        }
        if (!is_bulk()) copy_async_commit();
        ++tile_;
        if (fills_tiles<type> || ++next_.along < schedule_.strip_tiles) return;
        next_ = {next_.strip + 1, 0};
        tile_ = next_.tile(schedule_.pitch);
    }

    const Schedule& schedule_;
    const TiledMatrix& matrix_;
    std::byte* slots_;
    std::uint64_t* barriers_;
    const std::byte* data_;
    TileCursor next_;
    unsigned tile_;
    int left_;
    unsigned taken_ = 0;
};

// A lane's inputs, span by span: four pieces of its group for each eight tokens.
template <TensorType type, int eights>
class LaneInputs {
public:
    // `token_start` is where the lane's first token starts, in pieces.
    __device__ __forceinline__ LaneInputs(const Operand& operand, int token_start, int group)
        : next_(reinterpret_cast<const uint4*>(operand.values) + (group >> 2) * span_stride + token_start +
                (group & 3)),
          group_(group),
          groups_(operand.columns / group_size) {}

    __device__ __forceinline__ void load() {
        const uint4* first = fills_tiles<type> || group_ < groups_ ? next_ : zero_inputs;
#pragma unroll
        for (int i = 0; i < 4 * eights; ++i)
            pieces[i / 4][i % 4] = load_in_place(first + i * (Operand::piece_values / 8));
    }

    __device__ __forceinline__ void advance() {
        next_ += span_stride;
        group_ += tile_groups;
    }

    uint4 pieces[eights][4];

private:
    static constexpr int span_stride = Operand::span_values / 8;

    const uint4* next_;
    unsigned group_;
    unsigned groups_;
};

// `eights` counts the tokens in eights. The warp has the block's splits from `first` to `end`, which count on from
// strip to strip, and each leaves its sums in the slot of its number.
template <TensorType type, int eights, class Await>
__device__ __forceinline__ void multiply_splits(const TileProduct& product, const Schedule& schedule,
                                                const TiledMatrix& matrix, int warp, int first_strip, int first,
                                                int end, int tokens, float* slots, const Await& await_inputs) {
    const auto tiles_before = [&](unsigned split) {
        return split / matrix.splits * schedule.strip_tiles + schedule.split_starts[split % matrix.splits];
    };
    int split = first % matrix.splits;
    TileCursor at{first_strip + first / matrix.splits, schedule.split_starts[split]};
    Ring<type> ring(schedule, matrix, warp, at, static_cast<int>(tiles_before(end) - tiles_before(first)));
    const bool wide = matrix.form == TileForm::wide;
    const int token_start = await_inputs();

#pragma unroll 1
    for (; first < end; ++first) {
        float sums[2][eights][4] = {};
        LaneInputs<type, eights> inputs(product.input.operand, token_start,
                                        at.first_group<type>(schedule.pitch, wide) + lane_index() % 4);
        const int split_end = schedule.split_starts[++split];
#pragma unroll 1
        do {
            inputs.load();
            const std::byte* slot = ring.front();
#pragma unroll
            for (int h = 0; h < 2; ++h) {
                if (h == 1 && wide) {
                    inputs.advance();
                    inputs.load();
                }
                const HalfTile<type> half(slot, at.along, h);
#pragma unroll
                for (int piece = 0; piece < 4; ++piece) {
                    const Fragments weights(half, piece);
#pragma unroll
                    for (int e = 0; e < eights; ++e) weights.multiply(sums[h][e], inputs.pieces[e][piece]);
                }
            }
            ring.pop();
            inputs.advance();
        } while (++at.along < split_end);
        store_sums(sums, tokens, slots + first * tokens * slot_token_floats, slot_token_floats);
        if (split < matrix.splits) continue;
        split = 0;
        at = {at.strip + 1, 0};
    }
}

template <int eights, bool quantized>
__global__ void __launch_bounds__(tile_warps(quantized) * warp_size, eights == 1 ? 2 : 1)
    tile_product(const __grid_constant__ TileProduct product, const __grid_constant__ Schedule schedule) {
    knows_weights(product.groups) ? start_next_kernel() : await_previous_kernel();
    int block = static_cast<int>(blockIdx.x);
    if (block >= schedule.busy_blocks) return await_previous_kernel();
    const bool has_groups = eights == 1 && product.groups.list != nullptr;
    ExpertGroup group{0, 0, product.tokens};
    if (has_groups) {
        group = group_at(product.groups, block / schedule.blocks[0], 0);
        block %= schedule.blocks[0];
        if (group.slots == 0) return await_previous_kernel();
    }
    const TilePart& part = product.parts[find_part(schedule.blocks, block)];
    const TiledMatrix& matrix = part.matrix;
    const int first_strip = block * matrix.block_strips;
    const int strips = min(matrix.block_strips, (has_groups ? schedule.expert_strips : matrix.strips()) - first_strip);
    // The shuffle shows the compiler that all lanes agree, which moves their bookkeeping to the uniform datapath.
    const int warp = __shfl_sync(all_lanes, warp_index(), 0);
    const int warps = block_warps();
    const int tokens = group.slots;
    const auto input_token = [&](int token) { return source_row(product.slot_rows, group.first_slot + token); };
    float* factors = element<Header>(shared_memory()).factors;
    auto* slots = reinterpret_cast<float*>(shared_memory() + sizeof(Header) + warps * schedule.ring_bytes);

    // An item of the epilogue is a strip and a token. The first item's loads start early.
    StripOutput::Terms terms;
    const auto await_inputs = [&] {
        const StripOutput output(product, part, first_strip + warp / tokens, group.first_slot + warp % tokens);
        await_previous_kernel();
        if (warp < strips * tokens) terms = output.load();
#pragma unroll 1
        for (int own = warp; own < tokens; own += warps) {
            const float factor = operand_factor(product.input, input_token(own)) * shrink_of(matrix);
            if (lane_index() == 0) factors[own] = factor;
        }
        // Lanes past the last token repeat it, or read anything. Nothing reads their sums.
        return static_cast<int>(product.input.operand.index(input_token(min(lane_index() / 4, tokens - 1)), 0) / 8);
    };
    const int splits = strips * matrix.splits;
    visit_tile_type<quantized>(matrix.type, [&](auto type) {
        multiply_splits<decltype(type)::value, eights>(
            product, schedule, matrix, warp, group.expert * schedule.expert_strips + first_strip, splits * warp / warps,
            splits * (warp + 1) / warps, tokens, slots, await_inputs);
    });
    __syncthreads();

#pragma unroll 1
    for (int item = warp; item < strips * tokens; item += warps) {
        const int strip = item / tokens;
        const int token = item % tokens;
        const StripOutput output(product, part, first_strip + strip, group.first_slot + token);
        if (item != warp) terms = output.load();
        const float* own = slots + (strip * matrix.splits * tokens + token) * slot_token_floats + lane_index();
        float sum = 0;
#pragma unroll
        for (int split = 0; split < max_tile_splits; ++split) {
            if (split < matrix.splits) sum += own[split * tokens * slot_token_floats];
        }
        output.finish(terms, sum, factors[token]);
    }
}

}  // namespace

void launch_tile_product(const Queue& queue, const TileProduct& product) {
    const ExpertGroups& groups = product.groups;
    const int tokens = groups.list != nullptr ? groups.most_slots : product.tokens;
    Schedule schedule{.expert_strips = groups.expert_rows / product.parts[0].matrix.strip_height()};
    TiledMatrix matrices[max_parts];
    for (int part = 0; part < product.part_count; ++part) {
        matrices[part] = product.parts[part].matrix;
        const int strips = groups.list != nullptr ? schedule.expert_strips : matrices[part].strips();
        schedule.blocks[part] = ceil_div(strips, matrices[part].block_strips);
        schedule.busy_blocks += schedule.blocks[part] * groups.count;
    }
    const TiledMatrix& any = matrices[0];
    schedule.pitch = any.pitch();
    schedule.strip_tiles = any.strip_tiles();
    for (int split = 0; split <= any.splits; ++split) schedule.split_starts[split] = any.split_start(split);
    const TileBlock block =
        tile_block(queue.hardware, std::span(matrices).first(product.part_count), any.block_strips * any.splits);
    schedule.ring_bytes = block.ring_bytes;

    const bool few = tokens <= 8;
    const int blocks = std::max(schedule.busy_blocks, few && queue.overlap ? queue.hardware.multiprocessors : 0);
    const std::size_t slot_bytes = sizeof(float) * any.block_strips * any.splits * tokens * slot_token_floats;
    const bool quantized = traits(any.type).quantized();
    const auto kernel = few ? (quantized ? tile_product<1, true> : tile_product<1, false>)
                            : (quantized ? tile_product<2, true> : tile_product<2, false>);
    launch(queue, kernel,
           {dim3(blocks), block.warps * warp_size, sizeof(Header) + block.warps * block.ring_bytes + slot_bytes, true},
           product, schedule);
}

}  // namespace qwenrt::cuda
