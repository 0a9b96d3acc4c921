// The portable tier: the compiler's own 128-bit vectors, which become SSE2, NEON or plain code.
#include "cpu/isa/target.h"

namespace qwenrt::cpu {
namespace {

constexpr int lanes = 4;
constexpr bool may_pair_columns = false;
constexpr bool has_sdot = false;
constexpr int packed_tile_tokens = 2;
constexpr int int8_tile_tokens = 2;
constexpr int float_tile_tokens = 4;
constexpr bool has_byte_dot = false;

using F32 = float __attribute__((vector_size(16)));
using I32 = std::int32_t __attribute__((vector_size(16)));
using I16 = std::int16_t __attribute__((vector_size(16)));
using FourHalves = std::uint16_t __attribute__((vector_size(8)));

// Not fused: without the instruction, that is a library call.
F32 multiply_add(F32 a, F32 b, F32 sum) { return a * b + sum; }

// f16_to_float, four at a time.
F32 load_f16(const void* halves) {
    FourHalves stored;
    std::memcpy(&stored, halves, sizeof stored);
    const I32 bits = __builtin_convertvector(stored, I32);
    const I32 magnitude = bits & 0x7fff;
    const I32 normal = ((magnitude << 13) + (112 << 23)) | ((magnitude > 0x7bff) & 0x7f800000);
    const auto subnormal = I32(__builtin_convertvector(magnitude, F32) * 0x1p-24F);
    return F32((magnitude < 0x400 ? subnormal : normal) | (bits ^ magnitude) << 16);
}

void store_f16(F32 values, void* halves) {
    for (int lane = 0; lane < lanes; ++lane) static_cast<std::uint16_t*>(halves)[lane] = float_to_f16(values[lane]);
}

void store_int8(I32 values, void* bytes) {
    for (int lane = 0; lane < lanes; ++lane) {
        static_cast<std::int8_t*>(bytes)[lane] = static_cast<std::int8_t>(values[lane]);
    }
}

I32 load_table(const Levels* entries) { return std::bit_cast<I32>(*entries); }

// SSE2 cannot shuffle bytes.
I32 look_up(I32 entries, I32 indices) {
    const auto table = std::bit_cast<Levels>(entries);
    for (int lane = 0; lane < lanes; ++lane) {
        const int four = indices[lane];
        indices[lane] =
            table[four & 15] | table[four >> 8 & 15] << 8 | table[four >> 16 & 15] << 16 | table[four >> 24] << 24;
    }
    return indices;
}

bool permute_entries(const std::uint16_t* /*entries*/, int /*size*/, std::uint16_t* /*indices*/, int /*count*/) {
    return false;
}

template <int Bits>
struct Dot {
    // Two products of 8-bit codes fit 16 bits only when the codes are centred.
    static constexpr bool removes_offset = Bits == 8;
    // Steps whose products fit 16 bits together.
    static constexpr int run = Bits == 8 ? 1 : 128 >> Bits;
    I32 sum;
    I16 pairs;

    void start(I32 value) { sum = value; }
    void add(int step, I32 codes, I32 inputs) {
        constexpr std::int16_t centre = removes_offset ? 128 : 0;
        const I16 even = ((I16(codes) & 0xff) - centre) * (I16(inputs) << 8 >> 8);
        const I16 odd = ((I16(codes >> 8) & 0xff) - centre) * (I16(inputs) >> 8);
        pairs = (step % run == 0 ? I16{} : pairs) + even + odd;
        if (step % run == run - 1) sum += (I32(pairs) << 16 >> 16) + (I32(pairs) >> 16);
    }
};

}  // namespace
}  // namespace qwenrt::cpu

#include "cpu/kernels/table.h"

qwenrt::cpu::Kernels qwenrt::cpu::portable_kernels() { return kernel_table; }
