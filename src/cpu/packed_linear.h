#pragma once

#include <vector>

#include "core/backend/backend.h"
#include "core/base/platform/pages.h"
#include "cpu/layout.h"
#include "cpu/thread_pool.h"

namespace qwenrt::cpu {

struct PackedMatrix {
    MatrixShape shape;
    std::byte* strips = nullptr;
    std::size_t strip_stride = 0;  // bytes

    [[nodiscard]] int strip_count() const { return ceil_div(shape.rows, strip_rows); }
    [[nodiscard]] std::byte* strip(int index) const { return strips + index * strip_stride; }
};

struct PackedLinear final : Linear {
    PackedLinear(const LinearSource& source, PageArena& arena, ThreadPool& pool);

    [[nodiscard]] int columns() const { return parts.front().shape.columns; }

    std::vector<PackedMatrix> parts;
    Epilogue epilogue;
    std::vector<int> column_order;
    std::vector<float> norm;  // in that order
    float norm_epsilon;
    std::vector<float> bias;  // padded to whole strips
    std::span<std::byte> memory;
};

}  // namespace qwenrt::cpu
