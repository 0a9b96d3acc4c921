#include "cpu/packed_linear.h"

#include <algorithm>

#include "core/backend/column_order.h"
#include "cpu/repack.h"

namespace qwenrt::cpu {
namespace {

void pack_matrix(const MatrixSource& source, const PackedMatrix& packed, ThreadPool& pool) {
    const MatrixShape& shape = source.shape;
    std::vector<std::vector<std::byte>> stored(pool.threads());
    pool.run(packed.strip_count(), [&](int strip, int thread) {
        std::vector<std::byte>& rows = stored[thread];
        const int count = std::min(strip_rows, shape.rows - strip * strip_rows);
        // Zero bytes decode to zero weights in every type, and so pad the last strip.
        rows.resize(count * shape.row_bytes());
        rows.resize(strip_rows * shape.row_bytes());
        source.read_rows(strip * strip_rows, count, rows.data());
        pack_strip(shape.type, shape.columns, rows.data(), packed.strip(strip));
    });
}

}  // namespace

PackedLinear::PackedLinear(const LinearSource& source, PageArena& arena, ThreadPool& pool)
    : epilogue(source.epilogue),
      column_order(shared_column_order(source)),
      norm(ordered_norm(source)),
      norm_epsilon(source.norm_epsilon),
      bias(source.bias) {
    bias.resize(round_up<std::size_t>(bias.size(), strip_rows));
    std::size_t bytes = 0;
    for (const MatrixSource& part : source.parts) bytes += packed_bytes(part.shape);
    memory = arena.take(bytes);

    // A gate's strips alternate with those that they gate, so that a thread reads one unbroken stream.
    const bool alternate = epilogue == Epilogue::swiglu;
    std::byte* next = memory.data();
    for (const MatrixSource& part : source.parts) {
        const std::size_t one_strip = strip_bytes(part.shape.type, part.shape.columns);
        const std::size_t stride = alternate ? bytes / ceil_div(part.shape.rows, strip_rows) : one_strip;
        pack_matrix(part, parts.emplace_back(PackedMatrix{part.shape, next, stride}), pool);
        next += alternate ? one_strip : packed_bytes(part.shape);
    }
}

}  // namespace qwenrt::cpu
