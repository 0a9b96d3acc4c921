#include "cuda/weights.h"

#include <algorithm>

#include "core/backend/column_order.h"
#include "core/base/fail.h"
#include "core/base/numbers.h"
#include "core/base/share_out.h"
#include "cuda/kernels.h"
#include "cuda/scratch.h"

namespace qwenrt::cuda {
namespace {

constexpr std::size_t piece_bytes = std::size_t{1} << 20;

void check_limits(const Hardware& hardware, const MatrixSource& matrix) {
    const MatrixShape& shape = matrix.shape;
    // Kernels count pieces of eight weights in 32 bits.
    const bool too_many = static_cast<std::uint64_t>(shape.rows) * shape.columns >= std::uint64_t{1} << 34;
    if (too_many || max_decode_rows(hardware, shape.columns, traits(shape.type).quantized()) == 0) {
        fail(ErrorCode::unsupported, "tensor {} of {} x {} is too large for the kernels of cuda:{}; use --device cpu",
             matrix.name, shape.rows, shape.columns, hardware.ordinal);
    }
}

}  // namespace

WeightStore::WeightStore(const Hardware& hardware, std::uint64_t reserve_bytes, int threads)
    : hardware_(hardware), threads_(threads), reserve_(reserve_bytes, "weights") {}

std::unique_ptr<DeviceLinear> WeightStore::load(const LinearSource& source) {
    for (const MatrixSource& part : source.parts) check_limits(hardware_, part);
    auto linear = std::make_unique<DeviceLinear>();
    linear->id = next_id_++;
    linear->epilogue = source.epilogue;
    linear->column_order = device_copy(shared_column_order(source), "a column order", stream_);
    linear->norm = device_copy(ordered_norm(source), "a norm", stream_);
    linear->norm_epsilon = source.norm_epsilon;
    linear->bias = device_copy(source.bias, "a bias", stream_);

    for (auto first = source.parts.begin(); first != source.parts.end();) {
        MatrixShape shape = first->shape;
        auto last = first + 1;
        while (source.epilogue != Epilogue::swiglu && last != source.parts.end() && last->shape.type == shape.type) {
            shape.rows += last++->shape.rows;
        }
        const PackedMatrix& joined = linear->parts.emplace_back(lay_out(shape, allocate(shape.bytes(), *linear)));
        for (int row = 0; first != last; row += first++->shape.rows) upload(*first, joined, row);
    }
    return linear;
}

std::byte* WeightStore::allocate(std::size_t bytes, DeviceLinear& owner) {
    if (used_bytes_ + bytes > reserve_.bytes()) return owner.own_memory.emplace_back(bytes, "weights").data();
    std::byte* memory = reserve_.data() + used_bytes_;
    used_bytes_ += round_up(bytes, matrix_alignment);
    return memory;
}

void WeightStore::upload(const MatrixSource& source, const PackedMatrix& target, int first_row) const {
    const int piece_rows = static_cast<int>(ceil_div(piece_bytes, source.shape.row_bytes()));
    share_out(ceil_div(source.shape.rows, piece_rows), threads_, [&](int piece) {
        const int first = piece * piece_rows;
        MatrixShape shape = source.shape;
        shape.rows = std::min(piece_rows, shape.rows - first);
        const auto stored = std::make_unique_for_overwrite<std::byte[]>(2 * shape.bytes());
        const PackedMatrix packed = lay_out(shape, stored.get() + shape.bytes());
        source.read_rows(first, shape.rows, stored.get());
        pack(stored.get(), packed);

        const DeviceScope scope(hardware_.ordinal);
        for (int index = 0; index < plane::count; ++index) {
            const std::size_t row_bytes = packed.planes[index].row_bytes;
            stream_.copy(target.planes[index].data + (first_row + first) * row_bytes, packed.planes[index].data,
                         shape.rows * row_bytes, cudaMemcpyHostToDevice);
        }
        stream_.wait();
    });
}

}  // namespace qwenrt::cuda
