// What the suite's checks share.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "reference/operator_suite.h"
#include "reference/reference.h"

namespace qwenrt::reference {

// A backend with one executor.
struct Rig {
    Rig(const DeviceUnderTest& device, const DeviceShape& shape, const Rope& rope);
    Rig(const DeviceUnderTest& device, const DeviceShape& shape);

    // The executor may use the weights for as long as it lives.
    const Linear& load(const LinearSource& source);

    std::unique_ptr<Backend> backend;
    std::vector<std::unique_ptr<Linear>> weights;
    std::unique_ptr<Executor> executor;
};

// The least of everything, with room for plain_batch() of that many rows.
DeviceShape smallest_shape(int max_rows);

void append_segment(Batch& batch, RowKind kind, int first_position, int rows, std::span<const Page> pages);

// A sequence for each decode row, then one prompt, all from position 0.
Batch plain_batch(int decode_rows, int prompt_rows);

// One step of attention alone. Returns the heads.
std::span<const float> attend(Executor& executor, int layer, const AttentionWeights& weights, const Batch& batch,
                              std::span<const float> qkv);

[[noreturn]] void mismatch(const DeviceUnderTest& device, std::string_view test_case, std::string_view problem);

// `actual` is `rows` rows, to compare with the same rows of `expected` from `first_row` on.
void expect_close(const DeviceUnderTest& device, std::string_view test_case, std::span<const float> actual,
                  const Expected& expected, int first_row, int rows);

// Of `rows` rows, those in `spoiled` must each hold a NaN, and the others none.
void expect_nan_rows(const DeviceUnderTest& device, std::string_view test_case, std::span<const float> actual, int rows,
                     std::initializer_list<int> spoiled);

void expect_same_bits(const DeviceUnderTest& device, std::string_view test_case, std::span<const float> actual,
                      std::span<const float> expected);

}  // namespace qwenrt::reference
