#include "core/tensor/pack_block.h"

#include <cstring>

namespace qwenrt {
namespace {

// Appends a block's fields in their order.
class Fields {
public:
    Fields(const QuantBlock& block, std::byte* stored) : codes_(block.codes.data()), next_(stored) {}

    template <class T>
    void add(const T& field) {
        std::memcpy(next_, &field, sizeof field);
        next_ += sizeof field;
    }

    // `Bytes` bytes, of which byte i holds the `Bits` bits at `shift` of codes first + i, first + i + Bytes, and so on.
    template <int Bytes, int Bits>
    void add_code_bits(int first, int shift) {
        std::array<std::uint8_t, Bytes> bytes{};
        for (int part = 0; part < 8 / Bits; ++part) {
            for (int i = 0; i < Bytes; ++i) {
                bytes[i] |= (codes_[first + part * Bytes + i] >> shift & ((1 << Bits) - 1)) << (part * Bits);
            }
        }
        add(bytes);
    }

private:
    const std::uint8_t* codes_;
    std::byte* next_;
};

void pack_small(const TypeTraits& type, const QuantBlock& block, Fields out) {
    out.add(block.scale);
    if (type.has_minimum) out.add(block.minimum);
    if (type.bits == 8) {
        std::array<std::uint8_t, 32> levels;
        for (int i = 0; i < 32; ++i) levels[i] = block.codes[i] ^ 0x80;
        return out.add(levels);
    }
    if (type.bits == 5) {
        std::uint32_t fifth_bits = 0;
        for (int i = 0; i < 32; ++i) fifth_bits |= std::uint32_t{block.codes[i]} >> 4 << i;
        out.add(fifth_bits);
    }
    out.add_code_bits<16, 4>(0, 0);
}

void pack_k(const TypeTraits& type, const QuantBlock& block, Fields out) {
    out.add(block.scale);
    out.add<std::uint16_t>(block.minimum ^ 0x8000);
    std::array<std::uint8_t, 12> six;
    for (int group = 0; group < 4; ++group) {
        const int late_scale = block.group_scales[group + 4];
        const int late_minimum = block.group_minimums[group + 4];
        six[group] = block.group_scales[group] | late_scale >> 4 << 6;
        six[group + 4] = block.group_minimums[group] | late_minimum >> 4 << 6;
        six[group + 8] = (late_scale & 15) | (late_minimum & 15) << 4;
    }
    out.add(six);
    if (type.bits == 5) out.add_code_bits<32, 1>(0, 4);
    for (int first = 0; first < 256; first += 64) out.add_code_bits<32, 4>(first, 0);
}

void pack_q6_k(const QuantBlock& block, Fields out) {
    for (const int first : {0, 128}) out.add_code_bits<64, 4>(first, 0);
    for (const int first : {0, 128}) out.add_code_bits<32, 2>(first, 4);
    out.add(block.group_scales);
    out.add(block.scale);
}

}  // namespace

void pack_block(TensorType type, const QuantBlock& block, std::byte* stored) {
    if (type == TensorType::q6_k) {
        pack_q6_k(block, {block, stored});
    } else if (traits(type).block == 256) {
        pack_k(traits(type), block, {block, stored});
    } else {
        pack_small(traits(type), block, {block, stored});
    }
}

}  // namespace qwenrt
