#include "reference/harness.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "core/base/numbers.h"
#include "reference/random_data.h"

namespace qwenrt::reference {

Rig::Rig(const DeviceUnderTest& device, const DeviceShape& shape, const Rope& rope)
    : backend(device.make_backend(shape, rope)), executor(backend->make_executor(device.thread_counts.back())) {}

Rig::Rig(const DeviceUnderTest& device, const DeviceShape& shape) : Rig(device, shape, make_rope(shape.head_size)) {}

const Linear& Rig::load(const LinearSource& source) { return *weights.emplace_back(backend->load(source)); }

DeviceShape smallest_shape(int max_rows) {
    return {.width = 32,
            .feed_forward = 32,
            .heads = 1,
            .kv_heads = 1,
            .head_size = 32,
            .vocabulary_rows = 32,
            .layers = 1,
            .pages = max_rows,
            .max_rows = max_rows,
            .max_outputs = max_rows};
}

void append_segment(Batch& batch, RowKind kind, int first_position, int rows, std::span<const Page> pages) {
    batch.segments.push_back(
        {kind, batch.rows(), rows, first_position, pages.first(ceil_div(first_position + rows, page_tokens))});
    batch.tokens.resize(batch.rows() + rows);
}

Batch plain_batch(int decode_rows, int prompt_rows) {
    static constexpr auto pages = [] {
        std::array<Page, 512> numbers{};
        std::iota(numbers.begin(), numbers.end(), 0);
        return numbers;
    }();
    Batch batch;
    for (int row = 0; row < decode_rows; ++row) {
        append_segment(batch, RowKind::decode, 0, 1, std::span(pages).subspan(row));
    }
    if (prompt_rows > 0) append_segment(batch, RowKind::prompt, 0, prompt_rows, std::span(pages).subspan(decode_rows));
    return batch;
}

std::span<const float> attend(Executor& executor, int layer, const AttentionWeights& weights, const Batch& batch,
                              std::span<const float> qkv) {
    executor.begin_step(batch);
    executor.write(Buffer::qkv, qkv);
    run_ops(executor, {AttentionOp{layer, &weights}});
    return executor.read(Buffer::heads);
}

void mismatch(const DeviceUnderTest& device, std::string_view test_case, std::string_view problem) {
    throw Mismatch(fmt::format("{}: {}: {}", device.name, test_case, problem));
}

void expect_close(const DeviceUnderTest& device, std::string_view test_case, std::span<const float> actual,
                  const Expected& expected, int first_row, int rows) {
    const std::size_t columns = expected.columns;
    if (actual.size() != rows * columns) {
        mismatch(device, test_case, fmt::format("{} values for {} rows of {}", actual.size(), rows, columns));
    }
    for (std::size_t i = 0, at = first_row * columns; i < actual.size(); ++i, ++at) {
        // An infinite tolerance would pass anything.
        const double tolerance = expected.tolerances.at(at);
        if (std::abs(actual[i] - expected.values[at]) <= tolerance && std::isfinite(tolerance)) continue;
        mismatch(device, test_case,
                 fmt::format("row {}, column {} is {:.9g}, not {:.9g} +- {:.2g}", at / columns, at % columns, actual[i],
                             expected.values[at], tolerance));
    }
}

void expect_nan_rows(const DeviceUnderTest& device, std::string_view test_case, std::span<const float> actual, int rows,
                     std::initializer_list<int> spoiled) {
    const std::size_t columns = actual.size() / rows;
    for (int row = 0; row < rows; ++row) {
        const bool has_nan =
            std::ranges::any_of(actual.subspan(row * columns, columns), [](float value) { return std::isnan(value); });
        if (has_nan == (std::ranges::count(spoiled, row) > 0)) continue;
        mismatch(device, test_case, fmt::format("row {} {}", row, has_nan ? "holds a NaN" : "hides a NaN"));
    }
}

void expect_same_bits(const DeviceUnderTest& device, std::string_view test_case, std::span<const float> actual,
                      std::span<const float> expected) {
    if (actual.size() != expected.size()) {
        mismatch(device, test_case, fmt::format("{} values, not {}", actual.size(), expected.size()));
    }
    for (std::size_t i = 0; i < actual.size(); ++i) {
        const bool same = std::bit_cast<std::uint32_t>(actual[i]) == std::bit_cast<std::uint32_t>(expected[i]);
        if (same && std::isfinite(actual[i])) continue;
        mismatch(device, test_case,
                 fmt::format("value {} of {} is {:.9g}, not {:.9g}", i, actual.size(), actual[i], expected[i]));
    }
}

}  // namespace qwenrt::reference
