// The NEON tier, with Armv8.2's dot products: Cortex-A55, A76, Neoverse N1 and later.
#if defined(__clang__) && __clang_major__ < 16
#define __ARM_FEATURE_DOTPROD 1  // NOLINT: or that version's header hides them from a target region
#endif
#include <arm_neon.h>

#include "cpu/isa/target.h"

#ifdef __clang__
QWENRT_BEGIN_TARGET("dotprod")
#else
QWENRT_BEGIN_TARGET("arch=armv8.2-a+dotprod")
#endif
namespace qwenrt::cpu {
namespace {

constexpr int lanes = 4;
constexpr bool may_pair_columns = false;
constexpr bool has_sdot = true;
constexpr int packed_tile_tokens = 4;
constexpr int int8_tile_tokens = 4;
constexpr int float_tile_tokens = 8;
constexpr bool has_byte_dot = true;

using F32 = float __attribute__((vector_size(16)));
using I32 = std::int32_t __attribute__((vector_size(16)));

inline F32 multiply_add(F32 a, F32 b, F32 sum) { return vfmaq_f32(sum, a, b); }

inline F32 load_f16(const void* halves) {
    float16x4_t stored;
    std::memcpy(&stored, halves, sizeof stored);
    return vcvt_f32_f16(stored);
}

inline void store_f16(F32 values, void* halves) {
    const float16x4_t rounded = vcvt_f16_f32(values);
    std::memcpy(halves, &rounded, sizeof rounded);
}

inline I32 look_up(I32 table, I32 indices) { return I32(vqtbl1q_u8(uint8x16_t(table), uint8x16_t(indices))); }

inline I32 load_table(const Levels* entries) { return std::bit_cast<I32>(*entries); }

inline void store_int8(I32 values, void* bytes) {
    const std::int32_t low_bytes = look_up(values, I32{0x0c080400})[0];
    std::memcpy(bytes, &low_bytes, sizeof low_bytes);
}

inline bool permute_entries(const std::uint16_t* /*entries*/, int /*size*/, std::uint16_t* /*indices*/, int /*count*/) {
    return false;
}

// The bits of 1.5 * 2^23, where floats are one apart. A sum that starts there needs a subtraction to become a float,
// which costs half of a conversion. It is loaded for each sum, since a move would take a dot product's turn.
constexpr std::int32_t float_origin = 0x4b400000;
const volatile I32 origin_in_memory = float_origin + I32{};

template <int Bits>
struct Dot {
    // Smaller codes are valid signed bytes as they are.
    static constexpr bool removes_offset = Bits == 8;
    I32 sum;
    I32 origin;

    void start(I32 value) {
        sum = origin_in_memory;
        origin = float_origin - value;
    }
    void add(int step, I32 codes, I32 inputs) {
        const auto weights = int8x16_t(removes_offset ? codes ^ ~0x7f7f7f7f : codes);
        const auto four_steps = int8x16_t(inputs);
        if (step % 4 == 0) sum = vdotq_laneq_s32(sum, weights, four_steps, 0);
        if (step % 4 == 1) sum = vdotq_laneq_s32(sum, weights, four_steps, 1);
        if (step % 4 == 2) sum = vdotq_laneq_s32(sum, weights, four_steps, 2);
        if (step % 4 == 3) sum = vdotq_laneq_s32(sum, weights, four_steps, 3);
    }
    [[nodiscard]] F32 total() const { return F32(sum) - F32(origin); }
};

}  // namespace
}  // namespace qwenrt::cpu

#include "cpu/kernels/table.h"
QWENRT_END_TARGET

qwenrt::cpu::Kernels qwenrt::cpu::neon_kernels() { return kernel_table; }
