#include "reference/random_data.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <span>

#include "core/base/numbers.h"
#include "core/tensor/quant_blocks.h"

namespace qwenrt::reference {
namespace {

template <class T>
void store(std::byte* out, T value) {
    std::memcpy(out, &value, sizeof value);
}

// Sets each block's float16 fields, or each weight of a float type, to about `deviation`.
void set_scales(Random& random, const TypeTraits& type, std::span<std::byte> blocks, float deviation) {
    std::uniform_real_distribution<float> uniform(-1.7F, 1.7F);
    for (std::size_t first = 0; first < blocks.size(); first += type.block_bytes) {
        std::byte* block = &blocks[first];
        const float value = uniform(random) * deviation;
        if (type.type == TensorType::f32) {
            store(block, value);
        } else if (!type.quantized()) {
            store(block, type.type == TensorType::f16 ? float_to_f16(value) : float_to_bf16(value));
        } else {
            // Zero points take both ends of their range too, and minimums only roughly centre the codes.
            const float centring = 1 + uniform(random) / (type.has_zero_point() ? 1.0F : 8.0F);
            scale_block(type.type, value, std::clamp(centring, 0.0F, 2.0F), block);
            // Equal floats would round alike as they are added, where the reference expects a random walk.
            for (int i = 0; type.type == TensorType::fp8 && i < type.block; ++i)
                block[sizeof(float) + i] ^= static_cast<std::byte>(random() & 0x80);
        }
    }
}

float unit_deviation(const MatrixShape& shape) { return 1 / std::sqrt(static_cast<float>(shape.columns)); }

MatrixSource as_source(const MatrixShape& shape, std::vector<std::byte> rows) {
    const auto stored = std::make_shared<std::vector<std::byte>>(std::move(rows));
    return {"random", shape, [shape, stored](int first_row, int count, std::byte* out) {
                if (first_row < 0 || first_row + count > shape.rows) throw std::out_of_range("rows past the matrix");
                std::memcpy(out, stored->data() + first_row * shape.row_bytes(), count * shape.row_bytes());
            }};
}

}  // namespace

std::vector<float> random_floats(Random& random, std::size_t count, float deviation, float mean) {
    std::normal_distribution<float> normal(mean, deviation);
    std::vector<float> values(count);
    for (float& value : values) value = normal(random);
    return values;
}

std::vector<std::byte> random_rows(Random& random, const MatrixShape& shape) {
    std::vector<std::byte> rows(round_up<std::size_t>(shape.bytes(), 8));
    for (std::size_t first = 0; first < rows.size(); first += 8) store(&rows[first], random());
    rows.resize(shape.bytes());
    set_scales(random, traits(shape.type), rows, unit_deviation(shape));
    return rows;
}

MatrixSource random_matrix(Random& random, const MatrixShape& shape) {
    return as_source(shape, random_rows(random, shape));
}

MatrixSource extreme_matrix(Random& random, const MatrixShape& shape) {
    const TypeTraits& type = traits(shape.type);
    std::vector<std::byte> rows = random_rows(random, shape);
    const auto row = [&](int index) { return std::span(rows).subspan(index * shape.row_bytes(), shape.row_bytes()); };
    // 37 is prime, so these rows visit every lane of a tile.
    for (int first = 1; first + 14 < shape.rows; first += 37) {
        int index = first;
        for (const int byte : {0xff, 0x00, 0x80, 0x7f}) {
            std::ranges::fill(row(index), static_cast<std::byte>(byte));
            set_scales(random, type, row(index), unit_deviation(shape));
            index += 2;
        }
        const int code_bits = type.has_levels() ? 8 : type.bits;
        const float subnormal = type.quantized() ? std::ldexp(2e-7F, code_bits + type.group_bits) : 1e-6F;
        for (const float deviation : {0.0F, subnormal, 500.0F}) {
            set_scales(random, type, row(index), deviation);
            index += 2;
        }
        // Only minimums are left of this row.
        for (std::size_t block = 0; type.type == TensorType::q4_k && block < shape.row_bytes();
             block += type.block_bytes)
            std::ranges::fill(row(index).subspan(block, 2), std::byte{});
    }
    return as_source(shape, std::move(rows));
}

std::vector<float> extreme_activations(Random& random, int rows, int columns) {
    std::vector<float> values = random_floats(random, static_cast<std::size_t>(rows) * columns);
    for (int index = 0; index < rows; ++index) {
        const auto row = std::span(values).subspan(static_cast<std::size_t>(index) * columns, columns);
        switch (index % 19) {
            case 1:
                row[random() % columns] = 300;
                row[random() % columns] = -170;
                break;
            case 2:
                std::ranges::fill(row, 0.0F);
                break;
            case 4:
                std::ranges::fill(row, 1.5F);
                break;
            case 6:
                std::ranges::fill(row, -0.75F);
                break;
            case 8:  // small enough for the norm's epsilon to count
                for (float& value : row) value /= 1024;
                break;
            case 10:
                std::ranges::fill(row.first(round_up(columns / 2, 32)), 0.0F);
                break;
            default:
                break;
        }
    }
    return values;
}

Rope make_rope(int head_size, float magnitude) {
    Rope rope{.magnitude = magnitude};
    for (int i = 0; i < head_size / 2; ++i) {
        rope.frequencies.push_back(static_cast<float>(std::pow(1e6, -2.0 * i / head_size)));
    }
    return rope;
}

}  // namespace qwenrt::reference
