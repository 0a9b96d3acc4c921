// Products of many streams or of a short prompt, with the bits of tile_product.cu.
//
// There each warp reads the inputs for itself, which beyond 16 tokens is more bytes than the weights. Here a block's
// warps have a strip each and walk one split side by side, so they share the inputs in shared memory, and each expanded
// weight serves up to 64 tokens. The splits' sums meet in scratch, where a second kernel adds them in order.
//
// The experts of a long prompt have blocks enough without splits, so each of their groups is one block's tokens, and
// its sums go straight to their outputs.
#include <algorithm>

#include "cuda/kernels/tile_operands.cuh"
#include "cuda/launch.cuh"

namespace qwenrt::cuda {
namespace {

constexpr int warps = 4;
constexpr int threads = warps * warp_size;
constexpr int stages = 2;
constexpr int token_bytes = tile_columns * sizeof(std::uint16_t);

struct Pass {
    int blocks[max_parts];
    int first_strips[max_parts];  // among those of all parts
    int strips;                   // of all parts, or of one expert
    int pitch;
    int first_token;
    int tokens;
    int tile_bytes;  // the most of any part
    float* sums;     // [splits, strips, tokens, tile_outputs]

    __device__ float* sums_of(int split, int strip) const {
        return sums + static_cast<std::size_t>(split * strips + strip) * tokens * tile_outputs;
    }
};

// A block's strips are this far apart, so that all start at the same lane of a tile.
__host__ __device__ constexpr int strip_step(const TiledMatrix& matrix) {
    return matrix.pitch() % tile_groups == 0 ? 1 : tile_groups;
}

// A stage is the inputs of one or two spans of 128 columns, then a tile for each warp.
__host__ __device__ constexpr int stage_bytes(const TiledMatrix& matrix, int tokens, int tile_bytes) {
    return (matrix.form == TileForm::wide ? 2 : 1) * tokens * token_bytes + warps * tile_bytes;
}

// Groups that the strip lacks become zeros. Tokens that the block lacks stay anything, and nothing reads their sums.
template <int eights>
__device__ __forceinline__ void copy_inputs(std::byte* span, const Operand& operand, int first_token, int tokens,
                                            int first_group) {
    const unsigned piece = 4 * first_group + thread_index() % 16;
    const unsigned pieces = static_cast<unsigned>(operand.columns) / 8;
    const int token = thread_index() / 16;
    uint4* out = &element<uint4>(span, swizzled(token, thread_index() % 16));
    const uint4* values =
        &element<uint4>(operand.values, (first_token + token) * std::size_t{pieces} + (piece < pieces ? piece : 0));
#pragma unroll 2
    for (int e = 0; e < eights && 8 * e + token < tokens; ++e, values += 8 * pieces)
        copy_async_or_zero(out + 8 * 16 * e, values, piece < pieces);
}

template <TensorType type, int eights>
__device__ __forceinline__ void multiply_stage(const std::byte* inputs, const std::byte* slot, int along, bool wide,
                                               float (&sums)[2][eights][4]) {
    const HalfTile<type> halves[2] = {{slot, static_cast<unsigned>(along), 0}, {slot, static_cast<unsigned>(along), 1}};
#pragma unroll
    for (int piece = 0; piece < 4; ++piece) {
        const Fragments first(halves[0], piece);
        const Fragments second(halves[1], piece);
        const uint4* own = &element<uint4>(inputs, swizzled(lane_index() / 4, lane_index() % 4 * 4 + piece));
#pragma unroll
        for (int e = 0; e < eights; ++e) {
            uint4 values = own[8 * 16 * e];
            first.multiply(sums[0][e], values);
            if (wide) values = own[8 * 16 * (eights + e)];
            second.multiply(sums[1][e], values);
        }
    }
}

template <TensorType type, int eights>
__device__ __forceinline__ void multiply_split(const Operand& operand, const Pass& pass, const TiledMatrix& matrix,
                                               int strip, bool has_strip, const ExpertGroup& tokens,
                                               float (&sums)[2][eights][4]) {
    constexpr int span_bytes = 8 * eights * token_bytes;
    const bool wide = matrix.form == TileForm::wide;
    const int begin = matrix.split_start(static_cast<int>(blockIdx.z));
    const int end = matrix.split_start(static_cast<int>(blockIdx.z) + 1);
    const auto stage = [&](int along) {
        return reinterpret_cast<std::byte*>(shared_memory()) +
               (along & 1) * stage_bytes(matrix, 8 * eights, pass.tile_bytes);
    };
    const int own_slot = (wide ? 2 : 1) * span_bytes + warp_index() * pass.tile_bytes;
    const auto request_weights = [&](int along) {
        const TileCursor at{strip, along};
        if constexpr (Format<type>::quantized) {
            if (has_strip) copy_packed_tile<type>(stage(along) + own_slot, matrix.data, at.tile(pass.pitch));
        } else {
            if (has_strip) copy_row_tile(stage(along) + own_slot, matrix, at);
        }
    };
    const auto request_inputs = [&](int along) {
        const int group = TileCursor{strip, along}.first_group<type>(pass.pitch, wide);
#pragma unroll 1
        for (int span = 0; span < (wide ? 2 : 1); ++span) {
            copy_inputs<eights>(stage(along) + span * span_bytes, operand, tokens.first_slot, tokens.slots,
                                group + span * tile_groups);
        }
        copy_async_commit();
    };

    request_weights(begin);
    await_previous_kernel();
    request_inputs(begin);
#pragma unroll 1
    for (int along = begin; along < end; ++along) {
        copy_async_wait<0>();
        __syncthreads();
        if (along + 1 < end) {
            request_weights(along + 1);
            request_inputs(along + 1);
        }
        if (has_strip) multiply_stage<type, eights>(stage(along), stage(along) + own_slot, along, wide, sums);
    }
}

// `strip` counts within the expert.
template <int eights>
__device__ __forceinline__ void write_group(const TileProduct& product, const ExpertGroup& group, int strip,
                                            const float (&sums)[2][eights][4]) {
    const TiledMatrix& matrix = product.parts[0].matrix;
    const Destination& out = product.out;
    const Operand& next = product.next.operand;
    const auto write = [&](int slot, int column, float value) {
        if (next.values != nullptr) {
            next.values[static_cast<std::size_t>(slot) * next.columns + column] =
                static_cast<std::uint16_t>(pack_bf16(value, 0));
        } else {
            output_at(out, slot, column) = combine(out.combine, previous_output(out, slot, column), value);
        }
    };
#pragma unroll
    for (int i = 0; i < 4 * eights; ++i) {
        const int token = i / 4 * 8 + lane_index() % 4 * 2 + i % 2;
        if (token >= group.slots) continue;
        const int slot = group.first_slot + token;
        const int column = strip * matrix.strip_height() + i / 2 % 2 * 8 + lane_index() / 4;
        float first = sums[0][i / 4][i % 4] * shrink_of(matrix);
        const float second = sums[1][i / 4][i % 4] * shrink_of(matrix);
        if (matrix.form == TileForm::tall) {
            write(slot, column + 16, second);
        } else {
            first = matrix.form == TileForm::gated ? swiglu(first, second) : first + second;
        }
        write(slot, column, first);
    }
}

// Blocks that share weights are neighbours, so that they find them in L2. Of experts, those that share inputs are.
template <int eights, bool quantized>
__global__ void __launch_bounds__(threads, 2)
    batch_product(const __grid_constant__ TileProduct product, const __grid_constant__ Pass pass) {
    const bool has_groups = product.groups.list != nullptr;
    int block = static_cast<int>(has_groups ? blockIdx.x : blockIdx.y);
    const int part = find_part(pass.blocks, block);
    const TiledMatrix& matrix = product.parts[part].matrix;
    const int step = strip_step(matrix);
    const int strip = (block / step * warps + __shfl_sync(all_lanes, warp_index(), 0)) * step + block % step;
    const int first_token = static_cast<int>(blockIdx.x) * 8 * eights;
    ExpertGroup group{0, pass.first_token + first_token, pass.tokens - first_token};
    int strips = matrix.strips();
    if (has_groups) {
        await_previous_kernel();
        group = group_at(product.groups, blockIdx.y, 0);
        if (group.slots == 0) return;
        strips = pass.strips;
    }
    float sums[2][eights][4] = {};
    visit_tile_type<quantized>(matrix.type, [&](auto type) {
        multiply_split<decltype(type)::value>(product.input.operand, pass, matrix, group.expert * strips + strip,
                                              strip < strips, group, sums);
    });
    if (strip >= strips) return;
    if (has_groups) return write_group(product, group, strip, sums);
    float* out = pass.sums_of(static_cast<int>(blockIdx.z), pass.first_strips[part] + strip);
    store_sums(sums, group.slots, out + first_token * tile_outputs, tile_outputs);
}

constexpr int finish_strips = 4;

// A warp has a few strips of one token.
__global__ void __launch_bounds__(threads)
    finish_batch(const __grid_constant__ TileProduct product, const __grid_constant__ Pass pass) {
    await_previous_kernel();
    const int own = static_cast<int>(blockIdx.x) * warps + warp_index();
    if (own >= pass.tokens) return;
    int block = static_cast<int>(blockIdx.y);
    const int index = find_part(pass.blocks, block);
    const TilePart& part = product.parts[index];
    const int token = pass.first_token + own;
    const auto output = [&](int i) { return StripOutput(product, part, block * finish_strips + i, token); };
    StripOutput::Terms terms[finish_strips];
    float sums[finish_strips] = {};
#pragma unroll
    for (int i = 0; i < finish_strips; ++i) terms[i] = output(i).load();
#pragma unroll 4
    for (int split = 0; split < part.matrix.splits; ++split) {
#pragma unroll
        for (int i = 0; i < finish_strips; ++i) {
            const int strip = pass.first_strips[index] + min(block * finish_strips + i, part.matrix.strips() - 1);
            sums[i] += pass.sums_of(split, strip)[own * tile_outputs + lane_index()];
        }
    }
    const float factor = operand_factor(product.input, token) * shrink_of(part.matrix);
#pragma unroll
    for (int i = 0; i < finish_strips; ++i) output(i).finish(terms[i], sums[i], factor);
}

// `strips_each` is a block's, and a part's blocks come in whole multiples of `step`.
int count_blocks(const TileProduct& product, int strips_each, int step, Pass& pass) {
    int all = 0;
    for (int part = 0; part < product.part_count; ++part) {
        all += pass.blocks[part] = ceil_div(product.parts[part].matrix.strips(), strips_each * step) * step;
    }
    return all;
}

void launch_blocks(const Queue& queue, const TileProduct& product, const Pass& pass, dim3 blocks, int block_tokens) {
    const TiledMatrix& any = product.parts[0].matrix;
    const bool quantized = traits(any.type).quantized();
    const auto kernel = block_tokens == 64 ? (quantized ? batch_product<8, true> : batch_product<8, false>)
                                           : (quantized ? batch_product<4, true> : batch_product<4, false>);
    const std::size_t shared_bytes = stages * stage_bytes(any, block_tokens, pass.tile_bytes);
    launch(queue, kernel, {blocks, threads, shared_bytes, true}, product, pass);
}

int tokens_that_fit(const Hardware& hardware, const TiledMatrix& matrix, int tile_bytes) {
    return stages * stage_bytes(matrix, 64, tile_bytes) <= hardware.shared_bytes ? 64 : 32;
}

void launch_groups(const Queue& queue, TileProduct product) {
    const ExpertGroups& groups = product.groups;
    TiledMatrix& matrix = product.parts[0].matrix;
    matrix.splits = 1;
    Pass pass{.strips = groups.expert_rows / matrix.strip_height(),
              .pitch = matrix.pitch(),
              .tile_bytes = tile_bytes(matrix.type)};
    pass.blocks[0] = ceil_div(pass.strips, warps * strip_step(matrix)) * strip_step(matrix);
    launch_blocks(queue, product, pass, dim3(pass.blocks[0], groups.count), groups.most_slots);
}

}  // namespace

int most_batch_tokens(const Hardware& hardware, TensorType type) {
    return tokens_that_fit(hardware, {.form = TileForm::wide}, tile_bytes(type));
}

void launch_batch_product(const Queue& queue, const TileProduct& product, std::span<float> scratch) {
    if (product.groups.list != nullptr) return launch_groups(queue, product);
    Pass pass{.sums = scratch.data()};
    for (int part = 0; part < product.part_count; ++part) {
        pass.first_strips[part] = pass.strips;
        pass.strips += product.parts[part].matrix.strips();
        pass.tile_bytes = std::max(pass.tile_bytes, tile_bytes(product.parts[part].matrix.type));
    }
    const TiledMatrix& any = product.parts[0].matrix;
    pass.pitch = any.pitch();
    const auto room = static_cast<int>(scratch.size() / tile_outputs / any.splits / pass.strips);
    const int most_tokens = room >= product.tokens || room < 64 ? room : room / 64 * 64;

    for (; pass.first_token < product.tokens; pass.first_token += pass.tokens) {
        pass.tokens = std::min(most_tokens, product.tokens - pass.first_token);
        const int block_tokens = pass.tokens > 32 ? tokens_that_fit(queue.hardware, any, pass.tile_bytes) : 32;
        const dim3 blocks(ceil_div(pass.tokens, block_tokens), count_blocks(product, warps, strip_step(any), pass),
                          any.splits);
        launch_blocks(queue, product, pass, blocks, block_tokens);
        const dim3 finishers(ceil_div(pass.tokens, warps), count_blocks(product, finish_strips, 1, pass));
        launch(queue, finish_batch, {finishers, threads, 0, true}, product, pass);
    }
}

}  // namespace qwenrt::cuda
