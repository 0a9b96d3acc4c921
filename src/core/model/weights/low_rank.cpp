#include "core/model/weights/low_rank.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <memory>

#include "core/base/fail.h"
#include "core/base/numbers.h"
#include "core/model/weights/weights.h"
#include "core/tensor/float_rows.h"

namespace qwenrt {
namespace {

constexpr std::size_t merge_block = traits(TensorType::q8_0).block;
constexpr float largest_f16 = 65504;

#ifdef __x86_64__
[[gnu::target("avx2"), gnu::flatten]] void with_avx2(const auto& loops) { loops(); }
#endif

// No sum changes its order, so the bits are the same either way.
void with_wide_vectors(const auto& loops) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) return with_avx2(loops);
#endif
    loops();
}

// `rows` is [count, columns], `b` [count, rank] and `a` [rank, columns]. A block's sums stay in registers.
template <std::size_t width>
void add_product(std::span<float> rows, std::span<const float> b, std::span<const float> a, std::size_t columns) {
    const std::size_t rank = a.size() / columns;
    for (std::size_t column = 0; column < columns; column += width) {
        for (std::size_t row = 0; row < b.size() / rank; ++row) {
            std::array<float, width> sums{};
            for (std::size_t k = 0; k < rank; ++k) {
                for (std::size_t i = 0; i < width; ++i) sums[i] += b[row * rank + k] * a[k * columns + column + i];
            }
            for (std::size_t i = 0; i < width; ++i) rows[row * columns + column + i] += sums[i];
        }
    }
}

void set_length(std::span<float> row, float length) {
    double squares = 0;
    for (const float weight : row) squares += double{weight} * weight;
    const auto factor = static_cast<float>(length / std::sqrt(squares));
    for (float& weight : row) weight *= factor;
}

void apply_update(const LowRankUpdate& update, int first_row, int count, std::span<float> rows) {
    const std::size_t columns = update.a.shape.columns;
    std::vector<float> b = read_floats(update.b, first_row, count);
    for (float& factor : b) factor *= update.scale;
    const std::vector<float> a = read_vector(update.a);
    if (columns % merge_block == 0) {
        with_wide_vectors([&] { add_product<merge_block>(rows, b, a, columns); });
    } else {
        add_product<1>(rows, b, a, columns);
    }
    if (!update.magnitude) return;
    const std::vector<float> lengths = read_floats(*update.magnitude, first_row, count);
    for (int row = 0; row < count; ++row) set_length(rows.subspan(row * columns, columns), lengths[row]);
}

// Weights that come from a quantized type lie on a grid, to which the nearest code would take them back. Stochastic
// rounding keeps the update on average. It depends on the block's place alone, so that every load gives the same bits.
void round_block(std::span<const float> weights, std::uint64_t place, std::byte* out) {
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    const float step = largest_magnitude(weights) / 127;
    std::uint16_t scale = float_to_f16(step);
    if (f16_to_float(scale) < step) ++scale;
    const float inverse = scale == 0 ? 0 : 1 / f16_to_float(scale);

    place *= golden_ratio;
    auto threshold = static_cast<std::uint16_t>((place ^ place >> 32) * golden_ratio >> 48);
    std::array<std::int8_t, merge_block> codes{};
    for (std::size_t i = 0; i < merge_block; ++i, threshold += golden_ratio >> 48) {
        const float raised = weights[i] * inverse + 128 + static_cast<float>(threshold) * 0x1p-16F;
        codes[i] = static_cast<std::int8_t>(std::clamp(static_cast<int>(raised), 1, 255) - 128);
    }
    std::memcpy(out, &scale, sizeof scale);
    std::memcpy(out + sizeof scale, codes.data(), codes.size());
}

// `first` is the place of the first weight in its matrix.
void store_merged(std::span<const float> weights, std::uint64_t first, TensorType type, std::byte* out) {
    if (type == TensorType::f32) {
        std::memcpy(out, weights.data(), weights.size_bytes());
    } else if (type == TensorType::f16) {
        for (std::size_t i = 0; i < weights.size(); ++i) {
            const std::uint16_t half = float_to_f16(weights[i]);
            std::memcpy(out + i * sizeof half, &half, sizeof half);
        }
    } else {
        for (std::size_t i = 0; i < weights.size(); i += merge_block, out += traits(type).block_bytes)
            round_block(weights.subspan(i, merge_block), first + i, out);
    }
}

struct Merging {
    MatrixSource base;
    std::vector<LowRankUpdate> updates;
    TensorType type;

    void read_rows(int first_row, int count, std::byte* out) const {
        std::vector<float> rows = read_floats(base, first_row, count);
        for (const LowRankUpdate& update : updates) apply_update(update, first_row, count, rows);
        if (const float largest = largest_magnitude(rows); std::isnan(largest) || largest > largest_f16) {
            fail(ErrorCode::bad_file,
                 "with its adapter, tensor {} holds a weight that is not finite, or beyond {}; check the adapter and "
                 "its scale",
                 excerpt(base.name), largest_f16);
        }
        with_wide_vectors([&] { store_merged(rows, std::uint64_t{1} * first_row * base.shape.columns, type, out); });
    }
};

}  // namespace

TensorType merged_type(const MatrixShape& stored) {
    if (stored.type == TensorType::f32 || stored.columns % merge_block != 0) return TensorType::f32;
    return traits(stored.type).quantized() ? TensorType::q8_0 : TensorType::f16;
}

MatrixSource merged(const MatrixSource& base, std::vector<LowRankUpdate> updates, TensorType type) {
    // Sources are copied freely, and a model with experts has tens of thousands.
    const auto merging = std::make_shared<const Merging>(
        Merging{base.column_order.empty() ? base : as_float32(base), std::move(updates), type});
    return {base.name,
            {type, base.shape.rows, base.shape.columns},
            [merging](int first_row, int count, std::byte* out) { merging->read_rows(first_row, count, out); },
            {},
            base.experts};
}

}  // namespace qwenrt
