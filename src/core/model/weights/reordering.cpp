#include "core/model/weights/reordering.h"

#include <algorithm>
#include <cstring>
#include <future>
#include <span>

#include "core/tensor/float_rows.h"

namespace qwenrt {
namespace {

// Calls `visit(index, place, count)` for each run of places that follow one another.
void for_each_run(std::span<const int> places, const auto& visit) {
    for (std::size_t first = 0, end = 1; first < places.size(); first = end++) {
        while (end < places.size() && places[end] == places[end - 1] + 1) ++end;
        visit(first, places[first], static_cast<int>(end - first));
    }
}

}  // namespace

void Order::add(int first, int count) {
    for (int place = first; place < first + count; ++place) places.push_back(place);
}

MatrixSource with_rows(const MatrixSource& source, Order order) {
    MatrixSource result = source;
    result.shape.rows = static_cast<int>(order.places.size());
    result.read_rows = [source, order = std::move(order)](int first_row, int count, std::byte* out) {
        for_each_run(std::span(order.places).subspan(first_row, count), [&](std::size_t index, int row, int rows) {
            source.read_rows(row, rows, out + index * source.shape.row_bytes());
        });
    };
    return result;
}

MatrixSource with_columns(const MatrixSource& source, Order order) {
    MatrixSource result = source;
    result.read_rows = [source, order = std::move(order)](int first_row, int count, std::byte* out) {
        source.read_rows(first_row, count, out);
        const auto bytes = [&](int columns) { return MatrixShape{source.shape.type, 1, columns}.bytes(); };
        std::vector<std::byte> stored(source.shape.row_bytes());
        for (int row = 0; row < count; ++row, out += stored.size()) {
            std::memcpy(stored.data(), out, stored.size());
            for_each_run(order.places, [&](std::size_t index, int column, int columns) {
                std::memcpy(out + bytes(static_cast<int>(index)), &stored[bytes(column)], bytes(columns));
            });
        }
    };
    return result;
}

MatrixSource joined(const std::vector<MatrixSource>& parts, int rows) {
    MatrixSource result = parts.front();
    result.shape.rows = rows;
    result.read_rows = [parts](int first_row, int count, std::byte* out) {
        const std::size_t row_bytes = parts.front().shape.row_bytes();
        std::memset(out, 0, count * row_bytes);  // in every type, a block of zeros has a scale of 0
        for (int start = 0; const MatrixSource& part : parts) {
            const int first = std::max(first_row, start);
            const int end = std::min(first_row + count, start + part.shape.rows);
            if (first < end) part.read_rows(first - start, end - first, out + (first - first_row) * row_bytes);
            start += part.shape.rows;
        }
    };
    return result;
}

MatrixSource unpaired(const MatrixSource& source, int head_size) {
    const auto read_rows = [source, head_size](int first_row, int count, std::byte* out) {
        const int half = head_size / 2;
        const std::size_t row_bytes = source.shape.row_bytes();
        std::vector<std::byte> stored(2 * row_bytes * std::min(count, half));
        for (int row = first_row; row < first_row + count;) {
            const int run = std::min(half - row % half, first_row + count - row);
            source.read_rows(row - row % head_size + row % half * 2 + row % head_size / half, 2 * run - 1,
                             stored.data());
            for (int i = 0; i < run; ++i, ++row, out += row_bytes)
                std::memcpy(out, &stored[2 * row_bytes * i], row_bytes);
        }
    };
    return {source.name, source.shape, read_rows};
}

MatrixSource row_range(const MatrixSource& source, int first, int rows) {
    return {source.name,
            {source.shape.type, rows, source.shape.columns},
            [read_rows = source.read_rows, first](int first_row, int count, std::byte* out) {
                read_rows(first + first_row, count, out);
            },
            source.column_order};
}

MatrixSource every_nth_column(const MatrixSource& source, int first, int n) {
    const auto read_rows = [source, first, n](int first_row, int count, std::byte* out) {
        const std::vector<float> values = read_floats(source, first_row, count);
        for (std::size_t i = first; i < values.size(); i += n, out += sizeof(float))
            std::memcpy(out, &values[i], sizeof(float));
    };
    return {source.name, {TensorType::f32, source.shape.rows, source.shape.columns / n}, read_rows};
}

MatrixSource transposed(const MatrixSource& source) {
    const MatrixShape shape{TensorType::f32, source.shape.columns, source.shape.rows};
    const std::shared_future whole =
        std::async(std::launch::deferred, read_floats, source, 0, source.shape.rows).share();
    const auto read_rows = [whole, shape](int first_row, int count, std::byte* out) {
        const std::vector<float>& values = whole.get();
        for (int row = first_row; row < first_row + count; ++row) {
            for (std::size_t i = row; i < values.size(); i += shape.rows, out += sizeof(float))
                std::memcpy(out, &values[i], sizeof(float));
        }
    };
    return {source.name, shape, read_rows};
}

MatrixSource float32_matrix(std::vector<float> values, int columns) {
    const MatrixShape shape{TensorType::f32, static_cast<int>(values.size()) / columns, columns};
    return {"", shape, [values = std::move(values), shape](int first_row, int count, std::byte* out) {
                std::memcpy(out, &values[std::size_t{1} * first_row * shape.columns], count * shape.row_bytes());
            }};
}

}  // namespace qwenrt
