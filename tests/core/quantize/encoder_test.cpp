// The encoders, judged by the decoders, which are tested against the gguf package.
#include "core/tensor/encoder.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "core/formats/files.h"
#include "core/model/weights/importance.h"
#include "core/tensor/pack_block.h"

namespace qwenrt::test {
namespace {

using Floats = std::vector<float>;
using enum TensorType;

constexpr int columns = 512;
constexpr std::array written_types{q8_0, q4_0, q5_0, q5_1, q4_k, q5_k, q6_k};

Floats random_weights(int rows) {
    std::mt19937 random(7);
    std::student_t_distribution<float> heavy_tailed(8);
    Floats weights(rows * columns);
    for (float& weight : weights) weight = 0.05F * heavy_tailed(random);
    return weights;
}

MatrixSource matrix_of(const Floats& weights, int row_length = columns) {
    return {"matrix",
            {f32, static_cast<int>(weights.size()) / row_length, row_length},
            [weights, row_length](int first_row, int count, std::byte* out) {
                std::memcpy(out, &weights.at(first_row * row_length), sizeof(float) * count * row_length);
            }};
}

std::vector<std::byte> bytes_of(const MatrixSource& matrix) {
    std::vector<std::byte> bytes(matrix.shape.bytes());
    matrix.read_rows(0, matrix.shape.rows, bytes.data());
    return bytes;
}

Floats round_trip(const Floats& weights, TensorType type, const Importance& importance = {}) {
    Floats values(weights.size());
    decode_values(type, bytes_of(encoded(matrix_of(weights), type, importance)).data(), values);
    return values;
}

// Each group on an even grid between its extremes, with no rounding of the scale.
Floats plainly_rounded(Floats weights, const TypeTraits& type) {
    for (auto first = weights.begin(); first != weights.end(); first += type.group) {
        const std::span group(first, type.group);
        auto [low, high] = std::ranges::minmax(group);
        if (!type.has_minimum) low = -(high = std::max(high, -low));
        const float step = (high - low) / static_cast<float>((1 << type.bits) - 1);
        for (float& weight : group) weight = low + step * std::round((weight - low) / step);
    }
    return weights;
}

double squared_error(const Floats& a, const Floats& b, std::size_t stride = 1) {
    double sum = 0;
    for (std::size_t i = 0; i < a.size(); i += stride) sum += std::pow(a[i] - b[i], 2);
    return sum;
}

TEST_CASE("packing undoes unpacking") {
    const TensorType type = GENERATE(from_range(written_types));
    std::mt19937 random(1);
    std::vector<std::byte> stored(traits(type).block_bytes), packed(stored.size());
    for (std::byte& byte : stored) byte = static_cast<std::byte>(random());
    QuantBlock block;
    unpack_block(type, stored.data(), block);
    pack_block(type, block, packed.data());
    CHECK(packed == stored);
}

TEST_CASE("the search beats plain rounding") {
    const TensorType type = GENERATE(from_range(written_types));
    INFO(traits(type).name);
    const Floats weights = random_weights(32);
    CHECK(squared_error(weights, round_trip(weights, type)) <
          0.92 * squared_error(weights, plainly_rounded(weights, traits(type))));
}

TEST_CASE("the bytes depend on neither the vectors' width nor the rows that are read together") {
    const TensorType type = GENERATE(from_range(written_types));
    const MatrixSource source = matrix_of(random_weights(37));
    const Importance importance = estimate_importance({.reader = source});
    const auto expected = bytes_of(encoded(source, type, importance));
    for (const Search search : searches()) {
        const MatrixSource matrix = encoded(source, type, importance, search);
        std::vector<std::byte> bytes(expected.size());
        for (const auto& [first, count] : {std::pair(20, 17), {1, 19}, {0, 1}}) {
            matrix.read_rows(first, count, &bytes[first * matrix.shape.row_bytes()]);
        }
        CHECK((bytes == expected));
    }
}

TEST_CASE("odd rows stay within a step of the grid") {
    const TensorType type = GENERATE(from_range(written_types));
    const float size = GENERATE(0.F, 1e-40F, 1e-12F, 3e-6F, 1.F, -1.F, largest_weight, -largest_weight);
    const int pattern = GENERATE(range(0, 5));
    CAPTURE(traits(type).name, size, pattern);
    Floats weights(columns);
    for (int i = 0; i < columns; ++i) {
        const auto ramp = static_cast<float>(i % 32) / 31;
        const std::array<float, 5> shapes{1, ramp, 1 - ramp / 100, i % 2 == 0 ? 1.F : -1.F, i == 77 ? 1.F : 0.F};
        weights[i] = size * shapes[pattern];
    }
    // The second term is the step below which float16 has no scale.
    const float step = 2 * std::abs(size) / static_cast<float>(1 << traits(type).bits) + (size == 0 ? 0 : 4e-6F);
    const Floats values = round_trip(weights, type);
    CHECK(std::ranges::equal(weights, values, [&](float a, float b) { return std::abs(a - b) <= step; }));
}

TEST_CASE("Q8_0 never holds -128") {
    const auto bytes = bytes_of(encoded(matrix_of(random_weights(64)), q8_0));
    int extremes = 0;
    for (std::size_t i = 0; i < bytes.size(); ++i) extremes += i % 34 >= 2 && bytes[i] == std::byte{0x80} ? 1 : 0;
    CHECK(extremes == 0);
}

TEST_CASE("a column that a clue points at is rounded more finely") {
    const TensorType type = GENERATE(q4_0, q4_k, q6_k);
    const Floats weights = random_weights(32);
    Floats norm(columns, 1), reader = weights, head = weights;
    for (std::size_t i = 0; i < norm.size(); i += 32) norm[i] = -10;
    for (std::size_t i = 0; i < reader.size(); i += 32) reader[i] /= 10;
    for (std::size_t i = 0; i < head.size(); i += 32) head[i] *= 10;
    const auto error = [&](const Importance& importance) {
        return squared_error(weights, round_trip(weights, type, importance), 32);
    };
    CHECK(error(estimate_importance({.norm = matrix_of(norm, 1)})) < 0.7 * error({}));
    CHECK(error(estimate_importance({.reader = matrix_of(reader)})) < 0.7 * error({}));
    CHECK(error(estimate_importance({.head = matrix_of(head)})) < 0.7 * error({}));
    for (const float useless : {0.F, NAN}) {
        const Importance estimate = estimate_importance({.norm = matrix_of(Floats(columns, useless), 1)});
        CHECK(error(estimate) == Approx(error({})).epsilon(0.01));
    }
}

TEST_CASE("a weight that no block can hold is refused") {
    const TensorType type = GENERATE(q8_0, q4_k);
    Floats weights = random_weights(20);
    weights[17 * columns + 300] = GENERATE(NAN, -INFINITY, 1e30F);
    check_error([&] { round_trip(weights, type); }, ErrorCode::bad_file, {"matrix", "row 17"});
}

}  // namespace
}  // namespace qwenrt::test
