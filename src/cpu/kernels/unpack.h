// Reading the quantized slabs that strips.h describes.
#pragma once

#include "cpu/kernels/grids.h"
#include "cpu/kernels/vector.h"

namespace qwenrt::cpu {
namespace {

// Of a code, or of its level.
constexpr int value_bits(const TypeTraits& type) {
    return type.has_levels() ? static_cast<int>(std::bit_width(unsigned(type.offset))) : type.bits;
}

template <class AnyDot>
constexpr bool has_halves = requires(AnyDot dot) {
    dot.scale_halves(I32{});
};

// Whether a group's sum, less its offset, fits Dot's halves. They may wrap around on the way there.
// A half takes group / 2 products with inputs of up to 127, and 256 * 127 < 2^15.
constexpr bool fits_halves(const TypeTraits& type) {
    return has_halves<Dot<8>> && type.group * (type.has_minimum ? 1 << type.bits : type.offset) <= 512;
}

// Whether expanded codes are multiplied by their groups' scales. Those of Q2_K and Q3_K still fit a byte then.
constexpr bool folds_scales(const TypeTraits& type) { return has_byte_dot && !has_sdot && type.bits <= 3; }

// Q3_K's offset times its largest scale, which lifts the least product to 0.
constexpr int folded_offset_factor = 31;

// Whether the groups' scales apply in integers. That is free where Dot widens its halves.
constexpr bool has_whole_scales(const TypeTraits& type) {
    return has_halves<Dot<8>> ? type.group_bits > 0 && !type.has_grid() : folds_scales(type);
}

// The bits of what Dot multiplies. Its 16-bit sums hold 128 >> bits steps and must end with the group, so codes that
// could go further count as 4 bits, or as 5 in groups of 16.
constexpr int dot_bits(const TypeTraits& type) {
    if (has_sdot) return std::max(value_bits(type), 7);
    if (has_byte_dot) return 8;
    return std::max(fits_halves(type) ? 0 : value_bits(type), type.group == 16 ? 5 : 4);
}

// One step's four codes, or their levels, for each of `lanes` rows, as unsigned bytes.
template <int Bits, bool HasLevels>
[[gnu::always_inline]] inline I32 load_codes(const std::byte* chunk, int step, int row, I32 levels) {
    if constexpr (Bits == 8) {
        return load_words(chunk + step * plane_bytes, row);
    } else {
        constexpr int low = low_bits(Bits);
        constexpr int high = Bits - low;
        const I32 words = load_words(chunk + step * low / 8 * plane_bytes, row);
        const int shift = step * low % 8;
        // Arm can shift bytes, so their top field needs no mask.
        const I32 codes =
            has_sdot && shift + low == 8 ? I32(U8(words) >> shift) : words >> shift & 0x01010101 * ((1 << low) - 1);
        if constexpr (high == 0) {
            return HasLevels ? look_up(levels, codes) : codes;
        } else {
            const int bit = step * high % 8;
            const I32 tops = load_words(chunk + (low + step * high / 8) * plane_bytes, row);
            const I32 placed = bit <= low ? tops << (low - bit) : tops >> (bit - low);
            return codes | (placed & 0x01010101 * ((1 << Bits) - (1 << low)));
        }
    }
}

// Rewrites chunks in the 8-bit layout, less `Centre`.
template <int Bits, bool HasLevels, std::uint8_t Centre>
void expand_codes(const std::byte* codes, int chunks, I32 levels, std::byte* expanded) {
    for (int chunk = 0; chunk < chunks; ++chunk, codes += chunk_bytes(Bits), expanded += chunk_bytes(8)) {
        for (int row = 0; row < strip_rows; row += lanes) {
            QWENRT_UNROLL
            for (int step = 0; step < chunk_steps; ++step) {
                const auto bytes = U8(load_codes<Bits, HasLevels>(codes, step, row, levels));
                store(bytes - Centre, expanded + step * plane_bytes + 4 * row);
            }
        }
    }
}

// What the integer sums take off each code. A minimum holds the offset too, unless this tier's Dot centres the codes.
constexpr int start_offset(const TypeTraits& type) { return type.has_minimum ? 0 : type.offset; }
template <TensorType Type>
constexpr int code_offset = Dot<dot_bits(traits(Type))>::removes_offset ? 128 : start_offset(traits(Type));

// For each group and row of a slab: weight = scale * (code - code_offset) + minimum.
// Whole scales are integers, for halves twice in each word. The weight is then that times the row's unit.
struct alignas(64) UnpackedSlab {
    float scales[slab_columns / 16][strip_rows];
    float minimums[slab_columns / 16][strip_rows];
    float units[strip_rows];  // the block's scales
    std::byte grid_codes[slab_chunks * chunk_bytes(4)];
};

template <bool Signed>
[[gnu::always_inline]] inline I32 bit_field(I32 words, int first, int bits) {
    return Signed ? words << (32 - first - bits) >> (32 - bits) : words >> first & ((1 << bits) - 1);
}

// A group's scale, or from groups() on its minimum.
template <TensorType Type>
[[gnu::always_inline]] inline I32 group_number(const std::byte* planes, int index, int row) {
    constexpr TypeTraits type = traits(Type);
    constexpr bool is_signed = !type.has_minimum;
    if constexpr (type.group_bits != 6) {
        const I32 bytes = load_words(planes + index % 16 / 4 * plane_bytes, row);
        return bit_field<is_signed>(bytes, index % 4 * 8 + index / 16 * 4, type.group_bits);
    } else if (Type == TensorType::iq4_xs && index >= 5) {
        const I32 half = load_words(planes + plane_bytes, row % 16) >> (row / 16 * 16) & 0xffff;
        return bit_field<is_signed>(index < 7 ? half : half | (load_words(planes, row) >> 14 & 0x30000), index % 5 * 6,
                                    6);
    } else if (index < 15) {
        return bit_field<is_signed>(load_words(planes + index / 5 * plane_bytes, row), index % 5 * 6, 6);
    } else {
        const I32 last = (load_words(planes, row) >> 30 & 3) | (load_words(planes + plane_bytes, row) >> 28 & 12) |
                         (load_words(planes + 2 * plane_bytes, row) >> 26 & 48);
        return is_signed ? bit_field<true>(last, 0, 6) : last;
    }
}

// mxfp4_scale_bits(), for each lane.
inline F32 load_exponents(const std::byte* bytes) {
    const I32 exponents = widened<std::uint8_t>(bytes);
    return F32(larger((exponents - 1) * (1 << 23), (exponents + 1) << 21));
}

template <TensorType Type, bool Whole>
[[gnu::always_inline]] inline void unpack_header(const std::byte* header, int block, int row, UnpackedSlab& out) {
    constexpr TypeTraits type = traits(Type);
    constexpr int groups = type.groups();
    const F32 scale = Type == TensorType::mxfp4 ? load_exponents(header + row) : load_f16(header + 2 * row);
    F32 minimum = type.has_minimum ? load_f16(header + half_plane_bytes + 2 * row) : F32{};
    if constexpr (type.has_zero_point()) minimum = scale * (minimum + float{code_offset<Type>});
    if constexpr (Whole) {
        static_assert(type.block == slab_columns);
        // A block of scale 0 may still have minimums. Its groups' scales become 0 instead.
        const F32 unit = scale == 0 ? splat(1.0F) : scale;
        store(unit, &out.units[row]);
        minimum /= unit;
    }
    const std::byte* numbers = header + (type.has_minimum ? 2 : 1) * half_plane_bytes;
    QWENRT_UNROLL
    for (int group = 0; group < groups; ++group) {
        float* scales = &out.scales[block * groups + group][row];
        float* minimums = &out.minimums[block * groups + group][row];
        if constexpr (type.group_bits == 0) {
            store(scale, scales);
            if constexpr (type.has_minimum) store(minimum, minimums);
        } else {
            const I32 number = group_number<Type>(numbers, group, row);
            const U32 whole = has_halves<Dot<8>> ? select<0xffff>(U32(number), U32(number) << 16) : U32(number);
            store(Whole ? F32(whole & U32(scale != 0)) : scale * to_float(number), scales);
            if constexpr (type.has_minimum)
                store(minimum * to_float(group_number<Type>(numbers, groups + group, row)), minimums);
        }
    }
}

// Returns the slab's codes, which follow its headers unless they come from a grid.
template <TensorType Type, bool Whole = false>
const std::byte* unpack_slab(const std::byte* slab, int chunks, UnpackedSlab& out) {
    constexpr TypeTraits type = traits(Type);
    if constexpr (type.has_grid()) {
        unpack_grid<Type>(slab, out.scales, out.grid_codes);
        return out.grid_codes;
    } else {
        for (int block = 0; block < chunks * chunk_columns / type.block; ++block, slab += header_bytes(type)) {
            for (int row = 0; row < strip_rows; row += lanes) unpack_header<Type, Whole>(slab, block, row, out);
        }
        return slab;
    }
}

// For a slab's expanded codes. A word's four bytes may borrow from each other on the way, since all end in range.
template <int Offset>
void fold_scales(const UnpackedSlab& slab, std::byte* expanded) {
    for (int step = 0; step < slab_chunks * chunk_steps; ++step, expanded += plane_bytes) {
        for (int row = 0; row < strip_rows; row += lanes) {
            const U32 centred = U32(load_words(expanded, row)) - 0x01010101 * Offset;
            const U32 scaled = centred * load<U32>(&slab.scales[step / 4][row]);
            store(scaled + 0x01010101 * Offset * folded_offset_factor, expanded + 4 * row);
        }
    }
}

template <TensorType Type>
void read_quantized_row(const std::byte* strip, int columns, int row, float* values) {
    constexpr TypeTraits type = traits(Type);
    const I32 levels = load_table(&traits(Type).levels);
    UnpackedSlab slab;
    for (int first = 0; first < columns; first += slab_columns) {
        const int chunks = std::min(slab_columns, columns - first) / chunk_columns;
        const std::byte* codes = unpack_slab<Type>(strip, chunks, slab);
        for (int column = 0; column < chunks * chunk_columns; column += 4) {
            const std::byte* chunk = codes + column / chunk_columns * chunk_bytes(type.bits);
            const I32 words =
                load_codes<type.bits, type.has_levels()>(chunk, column / 4 % chunk_steps, row / lanes * lanes, levels);
            const float scale = slab.scales[column / type.group][row];
            const float minimum = type.has_minimum ? slab.minimums[column / type.group][row] : 0;
            for (int i = 0; i < 4; ++i) {
                const int code = words[row % lanes] >> 8 * i & 0xff;
                values[first + column + i] = scale * static_cast<float>(code - code_offset<Type>) + minimum;
            }
        }
        strip += strip_bytes(Type, slab_columns);
    }
}

}  // namespace
}  // namespace qwenrt::cpu
