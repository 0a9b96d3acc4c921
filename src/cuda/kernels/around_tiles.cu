// The bf16 tier's passes over memory: embeddings, operands, and what cuBLAS needs before and after it.
#include "cuda/kernels/tile_operands.cuh"
#include "cuda/launch.cuh"

namespace qwenrt::cuda {
namespace {

constexpr int threads = 256;
constexpr int warps = threads / warp_size;

__device__ __forceinline__ int grid_item() { return static_cast<int>(blockIdx.y) * threads + thread_index(); }

// A thread for each item of `rows` rows.
Grid item_grid(int rows, int items) { return {dim3(rows, ceil_div(items, threads)), threads, 0, true}; }

__device__ __forceinline__ Eight unpack_bf16(uint4 values) { return unpack_eight<TensorType::bf16>({values, {}}); }

__global__ void __launch_bounds__(threads) embed_tiles(const TiledMatrix table, const RowEntry* entries, float* out) {
    await_previous_kernel();
    const int group = grid_item();
    if (group >= table.groups()) return;
    const LanePlace place = lane_place(table, entries[blockIdx.x].token, group);
    out += std::size_t{blockIdx.x} * table.columns + group * group_size;
    visit_tile_type<true>(table.type, [&](auto constant) {
        constexpr TensorType type = decltype(constant)::value;
        const TileGroup<type> weights(load_tile_group<type>(table, place), place.quarter);
#pragma unroll
        for (int piece = 0; piece < 4; ++piece) {
            Eight values = unpack_bf16(weights.eight(piece));
            for (float& value : values.at) value *= weight_shrink;
            store_eight(out + 8 * piece, values);
        }
    });
}

__global__ void __launch_bounds__(threads) make_operand(const ProductInput input, const NormedOperand out) {
    await_previous_kernel();
    const int column = grid_item();
    if (column >= input.columns) return;
    const int from = input.column_order == nullptr ? column : input.column_order[column];
    const int row = static_cast<int>(blockIdx.x);
    write_operand(out, row, column, row_values(input, source_row(input.slot_rows, row))[from],
                  out.norm == nullptr ? 1 : out.norm[column], true);
}

// A warp for each tile. Its lanes trade pieces, so that each store covers whole sectors.
__global__ void __launch_bounds__(threads) expand(const TiledMatrix matrix, uint4* out) {
    const int tile = min(static_cast<int>(blockIdx.x) * warps + warp_index(), matrix.tiles() - 1);
    const int lane = lane_index();
    uint4* traded = reinterpret_cast<uint4*>(shared_memory()) + warp_index() * 4 * warp_size;
    visit_tile_type<true>(matrix.type, [&](auto constant) {
        constexpr TensorType type = decltype(constant)::value;
        RawGroup raw[4];
#pragma unroll
        for (int quarter = 0; quarter < 4; ++quarter) {
            raw[quarter] =
                load_tile_group<type, true>(matrix.data + TileLayout<type>::offset(tile), tile, quarter, lane);
        }
        await_previous_kernel();
#pragma unroll
        for (int quarter = 0; quarter < 4; ++quarter) {
            const TileGroup<type> weights(raw[quarter], quarter);
#pragma unroll
            for (int piece = 0; piece < 4; ++piece)
                traded[swizzled(lane / 4, lane % 4 * 4 + piece)] = weights.eight(piece);
            __syncwarp();
            const GroupPlace place = group_place(matrix, tile, quarter, lane);
            const int own_index = place.exists ? place.row * matrix.groups() + place.group : -1;
#pragma unroll
            for (int t = 0; t < 4; ++t) {
                const int index = __shfl_sync(all_lanes, own_index, t, 4);
                if (index >= 0)
                    out[4 * static_cast<std::size_t>(index) + lane % 4] = traded[swizzled(lane / 4, 4 * t + lane % 4)];
            }
            __syncwarp();
        }
    });
}

// A block for each row. Its second pass finds the row in L1.
__global__ void __launch_bounds__(threads) round_to_bf16(const ProductInput input, uint4* out) {
    await_previous_kernel();
    const int row = static_cast<int>(blockIdx.x);
    const int source = source_row(input.slot_rows, row);
    float* warp_squares = reinterpret_cast<float*>(shared_memory());
    if (input.norm != nullptr) {
        const float squares = scan_row(input, source, [](int /*column*/, const Eight& /*values*/, bool /*valid*/) {});
        if (lane_index() == 0) warp_squares[warp_index()] = squares;
        __syncthreads();
    }
    const float factor = norm_factor(input, warp_squares);
    scan_row(input, source, [&](int column, const Eight& values, bool valid) {
        if (valid)
            out[(static_cast<std::size_t>(row) * input.columns + column) / 8] =
                round_to_16_bits(TensorType::bf16, values, factor);
    });
}

__global__ void __launch_bounds__(threads) gate(const uint4* both, int eights, float* out, uint4* next) {
    await_previous_kernel();
    if (grid_item() >= eights) return;
    const std::size_t row = std::size_t{blockIdx.x} * eights;
    const Eight gates = unpack_bf16(both[2 * row + grid_item()]);
    Eight values = unpack_bf16(both[2 * row + eights + grid_item()]);
#pragma unroll
    for (int i = 0; i < 8; ++i) values.at[i] = swiglu(gates.at[i], values.at[i]);
    if (next != nullptr) {
        next[row + grid_item()] = round_to_16_bits(TensorType::bf16, values, 1);
    } else {
        store_eight(out + 8 * (row + grid_item()), values);
    }
}

__global__ void __launch_bounds__(threads) add_bias(const Destination out, int columns) {
    await_previous_kernel();
    if (grid_item() < columns) output_at(out, static_cast<int>(blockIdx.x), grid_item()) += out.bias[grid_item()];
}

}  // namespace

void launch_embed(const Queue& queue, const TiledMatrix& table, const RowEntry* entries, int rows, float* out) {
    launch(queue, embed_tiles, item_grid(rows, table.groups()), table, entries, out);
}

void launch_make_operand(const Queue& queue, const ProductInput& input, const NormedOperand& out) {
    launch(queue, make_operand, item_grid(input.rows, input.columns), input, out);
}

void launch_expand(const Queue& queue, const TiledMatrix& matrix, std::uint16_t* out) {
    launch(queue, expand, {dim3(ceil_div(matrix.tiles(), warps)), threads, 4 * threads * sizeof(uint4)}, matrix,
           reinterpret_cast<uint4*>(out));
}

void launch_round_to_bf16(const Queue& queue, const ProductInput& input, std::uint16_t* out) {
    launch(queue, round_to_bf16, {dim3(input.rows), threads, warps * sizeof(float)}, input,
           reinterpret_cast<uint4*>(out));
}

void launch_swiglu(const Queue& queue, const std::uint16_t* both, int tokens, int columns, float* out,
                   std::uint16_t* next) {
    launch(queue, gate, item_grid(tokens, columns / 8), reinterpret_cast<const uint4*>(both), columns / 8, out,
           reinterpret_cast<uint4*>(next));
}

void launch_add_bias(const Queue& queue, const Destination& out, int tokens, int columns) {
    launch(queue, add_bias, item_grid(tokens, columns), out, columns);
}

}  // namespace qwenrt::cuda
