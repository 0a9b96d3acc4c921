#include "core/model/weights/reordering.h"

#include <algorithm>
#include <cstring>
#include <span>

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

}  // namespace qwenrt
