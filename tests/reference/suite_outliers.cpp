// How far 8-bit keys with a real model's kinds of outlier are from keys that were never rounded.
#include <fmt/core.h>

#include <cmath>

#include "core/model/weights/key_outliers.h"
#include "reference/harness.h"
#include "reference/random_data.h"

namespace qwenrt::reference {
namespace {

constexpr int head_size = 128;
constexpr int half = head_size / 2;
constexpr int prompt_rows = 2 * page_tokens + 8;
// 8-bit keys are about 0.6% off at best.
constexpr double bound = 0.008;

struct Outliers {
    std::string name;
    QkNorm qk_norm = QkNorm::none;
    AttentionSource source = {};
    std::vector<float> key_bias = std::vector<float>(head_size);
};

// Hundreds in several of the pairs that turn slowly, and a few units anywhere.
Outliers qwen2_biases(Random& random) {
    Outliers outliers{.name = "key biases", .key_bias = random_floats(random, head_size)};
    for (const auto& [channel, bias] : {std::pair(44, 110.0F),
                                        {50, -170.0F},
                                        {57, 320.0F},
                                        {63, 600.0F},
                                        {half + 47, 150.0F},
                                        {half + 57, -240.0F},
                                        {half + 61, 430.0F}}) {
        outliers.key_bias[channel] = bias;
    }
    return outliers;
}

// Queries are small where keys are large, or those channels alone would decide the scores. Some weights are zero.
Outliers norm_weights(Random& random, QkNorm place) {
    AttentionSource source{random_floats(random, head_size, 0.2F, 1), random_floats(random, head_size, 0.2F, 1), 1e-6F};
    for (const auto& [pair, weight] : {std::pair(3, 30.0F), {51, -120.0F}, {60, 60.0F}}) {
        source.key_norm[pair] = weight;
        source.query_norm[pair] /= weight;
        if (place == QkNorm::before_rope) source.query_norm[half + pair] /= weight;
    }
    source.query_norm[7] = source.key_norm[9] = source.query_norm[11] = source.key_norm[11] = 0;
    return {place == QkNorm::before_rope ? "norms before RoPE" : "norms after RoPE", place, source};
}

double relative_error(std::span<const float> actual, const Expected& expected) {
    double error = 0;
    double size = 0;
    for (std::size_t i = 0; i < actual.size(); ++i) {
        error += std::pow(actual[i] - expected.values[i], 2);
        size += std::pow(expected.values[i], 2);
    }
    return std::sqrt(error / size);
}

void check(const DeviceUnderTest& device, const Outliers& outliers, Random& random) {
    DeviceShape shape = smallest_shape(prompt_rows);
    shape.head_size = head_size;
    shape.pages = 3;
    shape.qk_norm = outliers.qk_norm;
    const Rope rope = make_rope(head_size);
    const Batch batch = plain_batch(0, prompt_rows);
    std::vector<float> qkv = random_floats(random, std::size_t{prompt_rows} * shape.qkv_width());
    for (int row = 0; row < prompt_rows; ++row) {
        for (int i = 0; i < head_size; ++i) qkv[row * shape.qkv_width() + head_size + i] += outliers.key_bias[i];
    }

    shape.key_cache = shape.value_cache = TensorType::f32;
    Cache unrounded(shape, rope, {outliers.source});
    unrounded.write(0, batch, qkv);
    const Expected expected = unrounded.attend(0, batch, qkv, {}, {});

    shape.key_cache = TensorType::q8_0;
    shape.value_cache = TensorType::f16;
    const auto error_with = [&](const AttentionSource& source) {
        const Rig rig(device, shape, rope);
        const std::unique_ptr<AttentionWeights> weights = rig.backend->load_attention(source);
        return relative_error(attend(*rig.executor, 0, *weights, batch, qkv), expected);
    };
    AttentionSource smoothed = outliers.source;
    smooth_keys(smoothed, outliers.key_bias, shape, rope);
    const double error = error_with(smoothed);
    const double unsmoothed_error = error_with(outliers.source);
    // The second condition shows that the case is hard: mixing alone does not do.
    if (error < bound && unsmoothed_error > 3 * bound) return;
    mismatch(device, outliers.name,
             fmt::format("8-bit keys are {:.2f}% off, and {:.2f}% unsmoothed", 100 * error, 100 * unsmoothed_error));
}

}  // namespace

void check_key_outliers(const DeviceUnderTest& device) {
    Random random(5);
    check(device, qwen2_biases(random), random);
    for (const QkNorm place : {QkNorm::before_rope, QkNorm::after_rope})
        check(device, norm_weights(random, place), random);
}

}  // namespace qwenrt::reference
