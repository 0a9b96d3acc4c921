#include "core/quantize/importance.h"

#include <algorithm>
#include <cmath>
#include <future>
#include <numeric>

#include "core/formats/quant_blocks.h"

namespace qwenrt {
namespace {

constexpr int most_sampled_rows = 256;
// A guess can be wrong. These keep one column from counting for nothing, or for everything.
constexpr double norm_floor = 0.1;
constexpr double reader_floor = 0.03;

// Each column's mean square over evenly spaced rows, relative to that of all columns. A vector counts as one row.
std::vector<double> relative_squares(const MatrixSource& source) {
    const MatrixShape& shape = source.shape;
    const int rows_at_once = shape.columns == 1 ? shape.rows : 1;
    const int samples = std::min(most_sampled_rows, shape.rows / rows_at_once);
    std::vector<std::byte> stored(rows_at_once * shape.row_bytes());
    std::vector<float> values(rows_at_once * shape.columns);
    std::vector<double> squares(values.size());
    for (int sample = 0; sample < samples; ++sample) {
        source.read_rows(sample * shape.rows / samples, rows_at_once, stored.data());
        decode_values(shape.type, stored.data(), values);
        for (std::size_t i = 0; i < values.size(); ++i) squares[i] += double{values[i]} * values[i];
    }
    const double mean = std::accumulate(squares.begin(), squares.end(), 0.0) / static_cast<double>(squares.size());
    for (double& square : squares) square = std::isnormal(mean) ? square / mean : 1;
    return squares;
}

std::vector<float> guess(const std::optional<MatrixSource>& norm, const std::optional<MatrixSource>& reader) {
    const std::size_t columns = norm ? norm->shape.rows : reader->shape.columns;
    const std::vector<double> gains = norm ? relative_squares(*norm) : std::vector<double>(columns, 1);
    const std::vector<double> strengths = reader ? relative_squares(*reader) : std::vector<double>(columns, 1);
    std::vector<float> importance(columns);
    for (std::size_t i = 0; i < columns; ++i) {
        const double strength = strengths[i] + reader_floor;
        importance[i] = static_cast<float>((gains[i] + norm_floor) / (strength * strength));
    }
    return importance;
}

}  // namespace

Importance guess_importance(const std::optional<MatrixSource>& norm, const std::optional<MatrixSource>& reader) {
    return std::async(std::launch::deferred, guess, norm, reader).share();
}

}  // namespace qwenrt
