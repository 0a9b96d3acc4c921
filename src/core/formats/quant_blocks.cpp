#include "core/formats/quant_blocks.h"

#include <cstring>

#include "core/numbers.h"

namespace qwenrt {
namespace {

template <class T>
T load(const void* bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof value);
    return value;
}

// Codes are moved eight at a time, one in each byte of a word.
constexpr std::uint64_t each_byte = 0x0101010101010101;

// The `bits` bits at `shift` of eight bytes.
std::uint64_t fields(const std::uint8_t* bytes, int shift, int bits) {
    return load<std::uint64_t>(bytes) >> shift & each_byte * ((1U << bits) - 1);
}

// Bit i of `bits` in the lowest bit of byte i.
std::uint64_t spread(std::uint8_t bits) {
    return ((each_byte * bits & 0x8040201008040201) + each_byte * 0x7f) >> 7 & each_byte;
}

template <class EightCodes>
void set_codes(QuantBlock& block, int count, EightCodes eight_codes) {
#pragma GCC unroll 32
    for (int first = 0; first < count; first += 8) {
        const std::uint64_t codes = eight_codes(first);
        std::memcpy(&block.codes[first], &codes, sizeof codes);
    }
}

// Q8_0, Q4_0, Q4_1, Q5_0, Q5_1: scale, [minimum], [fifth bits], codes.
void unpack_small(const TypeTraits& type, const std::uint8_t* stored, QuantBlock& block) {
    block.scale = load<std::uint16_t>(stored);
    block.minimum = type.has_minimum ? load<std::uint16_t>(stored + 2) : 0;
    block.group_scales[0] = 1;
    block.group_minimums[0] = 1;
    const std::uint8_t* rest = stored + (type.has_minimum ? 4 : 2);
    if (type.bits == 8) {
        set_codes(block, 32, [&](int i) { return load<std::uint64_t>(rest + i) ^ each_byte * 0x80; });
    } else if (type.bits == 5) {
        set_codes(block, 32,
                  [&](int i) { return fields(rest + 4 + i % 16, i / 16 * 4, 4) | spread(rest[i / 8]) << 4; });
    } else {
        set_codes(block, 32, [&](int i) { return fields(rest + i % 16, i / 16 * 4, 4); });
    }
}

// Q4_K, Q5_K: scale, minimum, sixteen 6-bit numbers in 12 bytes, [fifth bits], nibbles.
void unpack_k(const TypeTraits& type, const std::uint8_t* stored, QuantBlock& block) {
    block.scale = load<std::uint16_t>(stored);
    block.minimum = load<std::uint16_t>(stored + 2) ^ 0x8000;
    const std::uint8_t* six = stored + 4;
    for (int group = 0; group < 4; ++group) {
        block.group_scales[group] = static_cast<std::int8_t>(six[group] & 63);
        block.group_minimums[group] = six[group + 4] & 63;
        block.group_scales[group + 4] = static_cast<std::int8_t>((six[group + 8] & 15) | six[group] >> 6 << 4);
        block.group_minimums[group + 4] = six[group + 8] >> 4 | six[group + 4] >> 6 << 4;
    }
    const std::uint8_t* nibbles = stored + type.block_bytes - 128;
    const auto low = [&](int i) { return fields(nibbles + i / 64 * 32 + i % 32, i / 32 % 2 * 4, 4); };
    if (type.bits == 5) {
        set_codes(block, 256, [&](int i) { return low(i) | fields(stored + 16 + i % 32, i / 32, 1) << 4; });
    } else {
        set_codes(block, 256, low);
    }
}

// Nibbles, top bit pairs, group scales, scale.
void unpack_q6_k(const std::uint8_t* stored, QuantBlock& block) {
    set_codes(block, 256, [&](int i) {
        const std::uint64_t low = fields(stored + i / 128 * 64 + i % 64, i / 64 % 2 * 4, 4);
        return low | fields(stored + 128 + i / 128 * 32 + i % 32, i / 32 % 4 * 2, 2) << 4;
    });
    std::memcpy(block.group_scales.data(), stored + 192, 16);
    block.scale = load<std::uint16_t>(stored + 208);
    block.minimum = 0;
}

void decode_block(const TypeTraits& type, const QuantBlock& block, float* values) {
    for (int group = 0; group < type.groups(); ++group) {
        const float scale = f16_to_float(block.scale) * static_cast<float>(block.group_scales[group]);
        const float minimum =
            type.has_minimum ? f16_to_float(block.minimum) * static_cast<float>(block.group_minimums[group]) : 0;
        for (int i = group * type.group; i < (group + 1) * type.group; ++i) {
            values[i] = scale * static_cast<float>(block.codes[i] - type.offset) + minimum;
        }
    }
}

}  // namespace

void unpack_block(TensorType type, const std::byte* stored, QuantBlock& block) {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(stored);
    if (type == TensorType::q6_k) {
        unpack_q6_k(bytes, block);
    } else if (traits(type).block == 256) {
        unpack_k(traits(type), bytes, block);
    } else {
        unpack_small(traits(type), bytes, block);
    }
}

void scale_block(TensorType type, float deviation, float centring, std::byte* stored) {
    const TypeTraits& layout = traits(type);
    const float group_scale = type == TensorType::q6_k ? 74 : layout.groups() > 1 ? 36 : 1;
    const auto codes = static_cast<float>(1 << layout.bits);
    const float scale = deviation / (group_scale * codes / 3.5F);
    const float middle = centring * codes / 2;
    const std::array halves{float_to_f16(scale), float_to_f16(scale * (layout.groups() > 1 ? middle : -middle))};
    std::memcpy(stored + (type == TensorType::q6_k ? 208 : 0), halves.data(), layout.has_minimum ? 4 : 2);
}

void decode_values(TensorType type, const std::byte* stored, std::span<float> values) {
    if (type == TensorType::f32) {
        std::memcpy(values.data(), stored, values.size_bytes());
    } else if (type == TensorType::f16) {
        for (std::size_t i = 0; i < values.size(); ++i) values[i] = f16_to_float(load<std::uint16_t>(stored + 2 * i));
    } else if (type == TensorType::bf16) {
        for (std::size_t i = 0; i < values.size(); ++i) values[i] = bf16_to_float(load<std::uint16_t>(stored + 2 * i));
    } else {
        const TypeTraits& layout = traits(type);
        QuantBlock block;
        for (std::size_t first = 0; first < values.size(); first += layout.block, stored += layout.block_bytes) {
            unpack_block(type, stored, block);
            decode_block(layout, block, &values[first]);
        }
    }
}

}  // namespace qwenrt
