#include "core/tensor/encoder.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "core/base/fail.h"
#include "core/base/numbers.h"
#include "core/tensor/float_rows.h"
#include "core/tensor/pack_block.h"

namespace qwenrt {
namespace {

bool is_encodable(std::span<const float> weights) { return largest_magnitude(weights) <= largest_weight; }

void take_block(const TypeTraits& type, const Tile& tile, int row, QuantBlock& block) {
    for (int word = 0; word < type.block / 4; ++word) std::memcpy(&block.codes[4 * word], &tile.codes[word][row], 4);
    for (int group = 0; group < type.groups(); ++group) {
        block.group_scales[group] = static_cast<std::int8_t>(tile.group_scales[group][row]);
        if (type.has_minimum) block.group_minimums[group] = static_cast<std::uint8_t>(tile.group_minimums[group][row]);
    }
    block.scale = float_to_f16(tile.scale[row]);
    block.minimum = float_to_f16(tile.minimum[row]);
}

struct Encoder {
    MatrixSource source;
    MatrixShape shape;
    Importance importance;
    Search search;

    void operator()(int first_row, int count, std::byte* out) const {
        const std::vector<float> costs =
            importance.valid() ? Importance(importance).get() : std::vector<float>(shape.columns, 1);
        const auto stored = std::make_unique_for_overwrite<std::byte[]>(tile_rows * source.shape.row_bytes());
        const auto tile = std::make_unique<Tile>();
        for (int done = 0; done < count; done += tile_rows) {
            const int rows = std::min(tile_rows, count - done);
            source.read_rows(first_row + done, rows, stored.get());
            for (int column = 0; column < shape.columns; column += traits(shape.type).block) {
                fill(*tile, stored.get(), first_row + done, rows, column);
                search(traits(shape.type), &costs[column], *tile);
                empty(*tile, rows, column, out + done * shape.row_bytes());
            }
        }
    }

    void fill(Tile& tile, const std::byte* stored, int first_row, int rows, int column) const {
        std::array<float, 256> buffer;
        const std::span weights = std::span(buffer).first(traits(shape.type).block);
        const std::size_t row_bytes = source.shape.row_bytes();
        stored += MatrixShape{source.shape.type, 1, column}.bytes();
        for (int row = 0; row < rows; ++row) {
            decode_values(source.shape.type, stored + row * row_bytes, weights);
            if (!is_encodable(weights)) {
                fail(ErrorCode::bad_file,
                     "cannot quantize tensor \"{}\": row {} holds a weight that is not finite, or beyond {}",
                     source.name, first_row + row, static_cast<int>(largest_weight));
            }
            for (std::size_t i = 0; i < weights.size(); ++i) tile.weights[i][row] = weights[i];
        }
    }

    void empty(const Tile& tile, int rows, int column, std::byte* out) const {
        const std::size_t row_bytes = shape.row_bytes();
        out += MatrixShape{shape.type, 1, column}.bytes();
        QuantBlock block;
        for (int row = 0; row < rows; ++row) {
            take_block(traits(shape.type), tile, row, block);
            pack_block(shape.type, block, out + row * row_bytes);
        }
    }
};

}  // namespace

MatrixSource encoded(const MatrixSource& source, TensorType type, const Importance& importance, Search search) {
    const MatrixShape shape{type, source.shape.rows, source.shape.columns};
    return {source.name, shape, Encoder{source, shape, importance, search}, {}, source.experts};
}

}  // namespace qwenrt
