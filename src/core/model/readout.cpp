#include "core/model/readout.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace qwenrt {
namespace {

double squared_length(std::span<const double> values) {
    return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
}

std::vector<double> after_final_norm(const Readout& readout, std::span<const float> hidden) {
    std::vector<double> values(hidden.begin(), hidden.end());
    const double rms = std::sqrt(squared_length(values) / static_cast<double>(values.size()) + readout.norm_epsilon);
    // An infinity would otherwise leave zeros everywhere else, which might be all that is kept.
    const double scale = std::isfinite(rms) ? 1 / rms : std::numeric_limits<double>::quiet_NaN();
    for (std::size_t index = 0; index < values.size(); ++index) values[index] *= scale * readout.norm[index];
    return values;
}

}  // namespace

std::vector<float> Readout::embedding(std::span<const float> hidden, int dimensions) const {
    std::vector<double> values = after_final_norm(*this, hidden);
    values.resize(dimensions);
    const double length = std::sqrt(squared_length(values));
    std::vector<float> vector(dimensions);
    std::ranges::transform(values, vector.begin(), [&](double value) { return static_cast<float>(value / length); });
    return vector;
}

float Readout::relevance(std::span<const float> hidden) const {
    const std::vector<double> values = after_final_norm(*this, hidden);
    const double yes = std::inner_product(values.begin(), values.end(), labels.begin(), 0.0);
    const double no = std::inner_product(values.begin(), values.end(), labels.begin() + std::ssize(values), 0.0);
    if (!std::isfinite(yes - no)) return std::numeric_limits<float>::quiet_NaN();
    return static_cast<float>(1 / (1 + std::exp(no - yes)));
}

}  // namespace qwenrt
