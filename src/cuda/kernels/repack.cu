// From the host's strips to the GPU's layouts: while loading, and for each prompt where a layer stays on the CPU.
#include "cuda/kernels/planes.cuh"
#include "cuda/kernels/strips.cuh"
#include "cuda/kernels/tile_places.cuh"
#include "cuda/kernels/tile_writer.cuh"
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

template <TensorType type>
__device__ __forceinline__ void write_plane_codes(const PackedMatrix& matrix, std::size_t index, const Codes& codes) {
    constexpr int bits = Format<type>::bits;
    constexpr int top = Format<type>::top_bits;
    constexpr int rest = bits - top;
    Codes packed{};
#pragma unroll
    for (int j = 0; j < 8; ++j) {
        if constexpr (Format<type>::has_levels) {
            packed.words[j / 2] |= to_nibbles(codes.words[j]) << (j % 2 * 16);
        } else {
            put_top_aligned_word<bits>(packed, j, (codes.words[j] << (8 - bits)) ^ (bits == 2 ? 0 : 0x80808080));
        }
    }
#pragma unroll
    for (int i = 0; i < top; ++i)
        element<std::uint32_t>(matrix.planes[plane::codes].data, index * top + i) = packed.words[i];
#pragma unroll
    for (int i = top; i < bits; ++i) {
        element<std::uint32_t>(matrix.planes[plane::more_codes].data, index * rest + i - top) =
            packed.words[4 + i - top];
    }
}

// `block` gives a block's scale() and minimum() as float16, and the number() of each group as its lowest bits.
template <TensorType type, class Block>
__device__ __forceinline__ void write_plane_scales(const PackedMatrix& matrix, std::size_t index, const Block& block) {
    using F = Format<type>;
    constexpr int header_words = F::header_bytes / 2 - (F::has_group_bytes ? 8 : 0);
    std::uint16_t* out = &element<std::uint16_t>(matrix.planes[plane::block_scales].data, index * header_words);
    *out++ = block.scale();
    if constexpr (F::has_minimum || F::has_half_minimums) *out++ = block.minimum();
    if constexpr (F::has_group_bytes) {
        for (int i = 0; i < 16; ++i)
            element<std::uint8_t>(matrix.planes[plane::group_scales].data, 16 * index + i) = block.number(i);
    } else if constexpr (type == TensorType::iq4_xs) {
        std::uint64_t all = 0;
        for (int group = 0; group < 8; ++group) all |= std::uint64_t{block.number(group)} << (6 * group);
        for (int i = 0; i < 3; ++i) out[i] = static_cast<std::uint16_t>(all >> (16 * i));
    } else if constexpr (F::group_bits == 6) {
        std::uint32_t high_nibbles = 0;
        for (int group = 0; group < 8; ++group) {
            const std::uint32_t both = block.number(group, 0) | block.number(group, 1) << 6;
            element<std::uint8_t>(out, group) = static_cast<std::uint8_t>(both);
            high_nibbles |= both >> 8 << (4 * group);
        }
        out[4] = static_cast<std::uint16_t>(high_nibbles);
        out[5] = static_cast<std::uint16_t>(high_nibbles >> 16);
    }
}

__device__ __forceinline__ void copy_fp8(const Fp8Group& stored, const PackedMatrix& target, std::size_t index) {
    element<Codes>(target.planes[plane::codes].data, index) = stored.codes();
    constexpr int block_groups = Format<TensorType::fp8>::block_groups;
    if (index % block_groups == 0)
        element<float>(target.planes[plane::block_scales].data, index / block_groups) = stored.scale();
}

// The groups of a block take turns with its records.
__device__ __forceinline__ void copy_grid(const GridGroup& stored, const PackedMatrix& target, std::size_t index) {
    const GridFormat& grid = device_grid(target.type);
    const int place = static_cast<int>(index % slab_chunks);
    const std::size_t block = index / slab_chunks;
    for (int word = 0; word < grid.index_words; ++word)
        element<std::uint32_t>(target.planes[plane::codes].data, index * grid.index_words + word) =
            stored.indices(word);
    const int halves = grid.record_bits() / 2;
    for (int half = place; half < halves; half += slab_chunks)
        element<std::uint16_t>(target.planes[plane::more_codes].data, block * halves + half) = stored.records(half);
    if (place == 0) element<std::uint16_t>(target.planes[plane::block_scales].data, block) = stored.scale();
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
        if constexpr (type == TensorType::fp8) {
            copy_fp8({source, row, group}, target, index);
        } else if constexpr (F::has_grid) {
            copy_grid({source, row, group}, target, index);
        } else if constexpr (F::quantized) {
            const StripGroup<type> stored(source, row, group);
            write_plane_codes<type>(target, index, stored.codes());
            if constexpr (type == TensorType::mxfp4) {
                element<std::uint8_t>(target.planes[plane::block_scales].data, index) = stored.exponent();
            } else if (group % F::block_groups == 0) {
                write_plane_scales<type>(target, index / F::block_groups, stored);
            }
        } else {
            copy_floats<type>(source, row, group,
                              &element<uint4>(target.planes[plane::codes].data, index * F::bits / 4));
        }
    });
}

template <TensorType type>
__device__ __forceinline__ PlainGroup plain_group(const StripMatrix& source, int row, int group) {
    using F = Format<type>;
    if (type == TensorType::fp8) {
        const Fp8Group stored(source, row, group);
        return {stored.codes(), make_float2(stored.scale(), 0)};
    }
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
        constexpr TensorType tiled = tile_type(type);
        if constexpr (is_compiled<Tier::bf16> && Format<tiled>::quantized) {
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
