#include "core/model/weights/key_outliers.h"

#include <algorithm>
#include <cmath>
#include <complex>

namespace qwenrt {
namespace {

// The bias as RoPE leaves it, averaged over the first page. That is nearly all of it in the pairs that turn slowly,
// where Qwen2's is in the hundreds, and nearly nothing in those that go round within a page.
std::vector<float> page_mean(std::span<const float> bias, const Rope& rope) {
    const std::size_t half = rope.frequencies.size();
    std::vector<float> mean(bias.size());
    for (std::size_t pair = 0; pair < half; ++pair) {
        const std::complex<double> step = std::polar<double>(1, rope.frequencies[pair]);
        std::complex<double> turns = 0;
        for (int slot = 0; slot < page_tokens; ++slot) turns = turns * step + 1.0 / page_tokens;
        for (std::size_t i = pair; i < bias.size(); i += 2 * half) {
            const std::complex<double> turned = turns * std::complex<double>(bias[i], bias[i + half]);
            mean[i] = static_cast<float>(turned.real());
            mean[i + half] = static_cast<float>(turned.imag());
        }
    }
    return mean;
}

// A score's error grows with |query| * |key|, which is least when each channel is as large in one as in the other.
// Powers of two move between them exactly. RoPE after the norm mixes a pair, whose channels must then move together.
void balance_norms(AttentionSource& source, QkNorm place) {
    constexpr float least_weight = 1e-6F;
    constexpr float most_bits = 6;  // keeps both well within float16, which tensor cores take
    const AttentionSource original = source;
    const std::size_t size = source.key_norm.size();
    for (std::size_t i = 0; i < size; ++i) {
        const std::size_t partner = place == QkNorm::before_rope ? (i + size / 2) % size : i;
        const auto weight = [&](const std::vector<float>& norm) {
            return std::max({least_weight, std::abs(norm[i]), std::abs(norm[partner])});
        };
        const float bits = std::round(std::log2(weight(original.key_norm) / weight(original.query_norm)) / 2);
        const float factor = std::exp2(std::clamp(bits, -most_bits, most_bits));
        source.query_norm[i] *= factor;
        source.key_norm[i] /= factor;
    }
}

}  // namespace

void smooth_keys(AttentionSource& source, std::span<const float> key_bias, const DeviceShape& shape, const Rope& rope) {
    if (!shape.page_layout().int8_keys) return;
    if (shape.qk_norm == QkNorm::none) {
        source.key_centre = page_mean(key_bias, rope);
    } else {
        balance_norms(source, shape.qk_norm);
    }
}

}  // namespace qwenrt
