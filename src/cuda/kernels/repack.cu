// From the host's strips to the GPU's layouts: while loading, and for each prompt where a layer stays on the CPU.
#include "cuda/kernels/planes.cuh"
#include "cuda/kernels/strips.cuh"
#include "cuda/kernels/tile_places.cuh"
#include "cuda/launch.cuh"

namespace qwenrt::cuda {
namespace {

constexpr int threads = 128;
constexpr int warps = threads / warp_size;

template <TensorType type>
__device__ __forceinline__ void copy_floats(const StripMatrix& source, int row, int group, uint4* out) {
    constexpr int words = Format<type>::bits;
    const std::byte* strip = source.strip(row / strip_rows);
    const auto word = [&](int i) -> std::uint32_t {
        const std::size_t plane = static_cast<std::size_t>(group) * words + i;
        if (type != TensorType::f16) return element<std::uint32_t>(strip, plane * strip_rows + row % strip_rows);
        const std::uint16_t* low = &element<std::uint16_t>(strip, 2 * plane * strip_rows + row % strip_rows);
        return low[0] | std::uint32_t{low[strip_rows]} << 16;
    };
#pragma unroll
    for (int i = 0; i < words; i += 4) out[i / 4] = make_uint4(word(i), word(i + 1), word(i + 2), word(i + 3));
}

// A warp has four groups of eight rows, so that it both reads and writes whole sectors.
__global__ void __launch_bounds__(threads)
    to_planes(const StripMatrix source, const PackedMatrix target, int first_row) {
    await_previous_kernel();
    const int groups = target.columns / group_size;
    const int row = static_cast<int>(blockIdx.x) * strip_rows + thread_index() / 4;
    const int group = static_cast<int>(blockIdx.y) * 4 + thread_index() % 4;
    if (row >= source.shape.rows || group >= groups) return;
    const std::size_t index = static_cast<std::size_t>(first_row + row) * groups + group;
    visit_type(target.type, [&](auto constant) {
        constexpr TensorType type = decltype(constant)::value;
        using F = Format<type>;
        if constexpr (F::quantized) {
            const StripGroup<type> stored(source, row, group);
            write_plane_codes<type>(target, index, stored.codes());
            if (group % F::block_groups == 0) write_plane_scales<type>(target, index / F::block_groups, stored);
        } else {
            copy_floats<type>(source, row, group,
                              &element<uint4>(target.planes[plane::codes].data, index * F::bits / 4));
        }
    });
}

template <TensorType type>
__device__ __forceinline__ PlainGroup plain_group(const StripMatrix& source, int row, int group) {
    using F = Format<type>;
    const StripGroup<type> stored(source, row, group);
    const std::uint32_t minimum = F::has_minimum || F::has_half_minimums ? stored.minimum() : 0;
    PlainGroup plain{stored.codes(), unpack_halves(stored.scale() | minimum << 16)};
    // The zero point multiplies the scale as the tile will hold it.
    if constexpr (F::has_zero_point) plain.block.y *= bf16_half(pack_bf16(plain.block.x, 0), 0);
    if constexpr (type == TensorType::iq4_xs) {
        plain.numbers[0] = stored.number(group % F::block_groups);
    } else if constexpr (F::group_bits > 0) {
        for (int which = 0; which < 2; ++which) plain.numbers[which] = stored.number(group % F::block_groups, which);
    }
    return plain;
}

// A warp for each tile. `target` has the sources' rows alone.
__global__ void __launch_bounds__(threads)
    to_tiles(const StripMatrix first, const StripMatrix second, const TiledMatrix target) {
    await_previous_kernel();
    const int tile = static_cast<int>(blockIdx.x) * warps + warp_index();
    if (tile >= target.tiles()) return;
    visit_type(first.shape.type, [&](auto constant) {
        constexpr TensorType type = decltype(constant)::value;
        if constexpr (is_compiled<Tier::bf16> && Format<type>::quantized) {
            constexpr TensorType tiled = tile_type(type);
            TileWriter<tiled> writer(target.data + TileLayout<tiled>::offset(tile), tile);
#pragma unroll 1
            for (int quarter = 0; quarter < 4; ++quarter) {
                const auto [row, group, exists] = group_place(target, tile, quarter, lane_index());
                const bool is_first = row < target.rows;
                const StripMatrix source = is_first ? first : second;
                writer.write(quarter, exists ? plain_group<type>(source, is_first ? row : row - target.rows, group)
                                             : PlainGroup{});
            }
        }
    });
}

}  // namespace

void launch_repack(const Queue& queue, const StripMatrix& source, const PackedMatrix& target, int first_row) {
    const dim3 blocks(source.strip_count(), ceil_div(target.columns, 4 * group_size));
    launch(queue, to_planes, {blocks, threads}, source, target, first_row);
}

void launch_repack(const Queue& queue, const StripMatrix& first, const StripMatrix& second, const TiledMatrix& target,
                   int first_row) {
    TiledMatrix rows = target;
    rows.rows = first_row;
    rows.data += rows.bytes();
    rows.rows = first.shape.rows;
    launch(queue, to_tiles, {dim3(ceil_div(rows.tiles(), warps)), threads}, first, second, rows);
}

}  // namespace qwenrt::cuda
