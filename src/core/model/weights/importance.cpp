#include "core/model/weights/importance.h"

#include <algorithm>
#include <cmath>
#include <future>
#include <numeric>

#include "core/tensor/quant_blocks.h"

namespace qwenrt {
namespace {

constexpr int most_sampled_rows = 256;

// Each column's mean square over evenly spaced rows, relative to that of all columns. A vector counts as one row.
std::vector<double> relative_squares(const MatrixSource& source) {
    const MatrixShape& shape = source.shape;
    const int rows_at_once = shape.columns == 1 ? shape.rows : 1;
    const int samples = std::min(most_sampled_rows, shape.rows / rows_at_once);
    std::vector<std::byte> stored(rows_at_once * shape.row_bytes());
    std::vector<float> values(rows_at_once * shape.columns);
    std::vector<double> squares(values.size());
    for (int sample = 0; sample < samples; ++sample) {
        source.read_rows(static_cast<int>(std::int64_t{sample} * shape.rows / samples), rows_at_once, stored.data());
        decode_values(shape.type, stored.data(), values);
        for (std::size_t i = 0; i < values.size(); ++i) squares[i] += double{values[i]} * values[i];
    }
    const double mean = std::accumulate(squares.begin(), squares.end(), 0.0) / static_cast<double>(squares.size());
    for (double& square : squares) square = std::isnormal(mean) ? square / mean : 1;
    return squares;
}

std::vector<float> estimate(const ImportanceSources& sources) {
    std::vector<float> importance;
    const auto apply = [&](const std::optional<MatrixSource>& source, double (*factor)(double)) {
        if (!source) return;
        const std::vector<double> squares = relative_squares(*source);
        importance.resize(squares.size(), 1);
        for (std::size_t i = 0; i < squares.size(); ++i) importance[i] *= static_cast<float>(factor(squares[i]));
    };
    // An estimate can be wrong. The constants keep a column from counting for nothing, or for everything.
    apply(sources.norm, [](double square) { return square + 0.1; });
    apply(sources.reader, [](double square) { return 1 / ((square + 0.03) * (square + 0.03)); });
    apply(sources.head, [](double square) { return square + 0.1; });
    return importance;
}

}  // namespace

Importance estimate_importance(const ImportanceSources& sources) {
    return std::async(std::launch::deferred, estimate, sources).share();
}

}  // namespace qwenrt
