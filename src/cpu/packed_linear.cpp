#include "cpu/packed_linear.h"

#include "core/backend/column_order.h"

namespace qwenrt::cpu {

std::unique_ptr<HostLinear> pack_linear(const LinearSource& source, PageArena& arena, ThreadPool& pool) {
    auto linear = std::make_unique<HostLinear>();
    linear->epilogue = source.epilogue;
    linear->column_order = shared_column_order(source);
    linear->norm = ordered_norm(source);
    linear->norm_epsilon = source.norm_epsilon;
    linear->bias = source.bias;
    linear->bias.resize(round_up<std::size_t>(source.bias.size(), strip_rows));
    const std::vector<MatrixShape> shapes = source.shapes();
    linear->outputs = output_width(shapes, source.epilogue);
    std::size_t bytes = 0;
    for (const MatrixShape& shape : shapes) bytes += packed_bytes(shape);
    linear->memory = arena.take(bytes);

    // A gate's strips alternate with those that they gate, so that a thread reads one unbroken stream.
    const bool alternate = source.epilogue == Epilogue::swiglu;
    std::byte* next = linear->memory.data();
    std::vector<std::vector<std::byte>> rows(pool.threads());
    for (const MatrixSource& part : source.parts) {
        const std::size_t one_strip = strip_bytes(part.shape.type, part.shape.columns);
        const std::size_t stride = alternate ? bytes / ceil_div(part.shape.rows, strip_rows) : one_strip;
        const StripMatrix& matrix = linear->parts.emplace_back(StripMatrix{part.shape, next, stride});
        pool.run(matrix.strip_count(),
                 [&](int strip, int thread) { read_strip(part, strip, rows[thread], matrix.strip(strip)); });
        next += alternate ? one_strip : packed_bytes(part.shape);
    }
    return linear;
}

}  // namespace qwenrt::cpu
