#include "cuda/weights.h"

#include <algorithm>
#include <mutex>

#include "core/backend/column_order.h"
#include "core/base/fail.h"
#include "core/base/numbers.h"
#include "core/base/share_out.h"
#include "cuda/kernels.h"
#include "cuda/scratch.h"

namespace qwenrt::cuda {
namespace {

constexpr std::size_t piece_bytes = std::size_t{1} << 20;

void check_limits(const Hardware& hardware, const MatrixSource& matrix, bool tiled) {
    const MatrixShape& shape = matrix.shape;
    // Kernels count pieces of eight weights in 32 bits.
    const bool too_many = static_cast<std::uint64_t>(shape.rows) * shape.columns >= std::uint64_t{1} << 34;
    if (too_many || (!tiled && max_decode_rows(hardware, shape.columns, traits(shape.type).has_integers()) == 0)) {
        fail(ErrorCode::unsupported, "tensor {} of {} x {} is too large for the kernels of cuda:{}; use --device cpu",
             matrix.name, shape.rows, shape.columns, hardware.ordinal);
    }
}

// Up to `rows` rows of each part from `first_row` on, one after another.
std::vector<StripMatrix> piece_of(std::span<const MatrixShape> parts, int first_row, int rows, std::byte* memory) {
    std::vector<StripMatrix> piece;
    for (MatrixShape shape : parts) {
        shape.rows = std::clamp(shape.rows - first_row, 0, rows);
        piece.push_back({shape, memory, strip_bytes(shape.type, shape.columns)});
        memory += packed_bytes(shape);
    }
    return piece;
}

}  // namespace

bool DeviceLinear::has_only(TensorType type) const {
    return std::ranges::count(parts, type, &MatrixShape::type) == std::ssize(parts);
}

bool DeviceLinear::is_all_quantized() const {
    return std::ranges::all_of(parts, [](const MatrixShape& part) { return traits(part.type).quantized(); });
}

WeightStore::WeightStore(const Hardware& hardware, std::uint64_t reserve_bytes, int threads)
    : hardware_(hardware), threads_(threads), reserve_(reserve_bytes, "weights") {}

std::unique_ptr<DeviceLinear> WeightStore::load(const LinearSource& source) {
    const std::vector<MatrixShape> parts = source.shapes();
    if (has_float_tail(hardware_.tier, parts, source.epilogue)) return load_with_float_tail(source);
    for (const MatrixSource& part : source.parts) check_limits(hardware_, part, uses_tiles(hardware_.tier, parts));
    std::unique_ptr<DeviceLinear> linear = start(parts, source.epilogue, shared_column_order(source),
                                                 ordered_norm(source), source.norm_epsilon, source.bias);
    linear->matrices = lay_out(hardware_, parts, source.epilogue, allocate(*linear));
    upload(source, *linear);
    return linear;
}

std::unique_ptr<DeviceLinear> WeightStore::load_with_float_tail(LinearSource source) {
    shared_column_order(source);  // the two share an operand
    LinearSource tail{{source.parts.back()}, source.epilogue, source.norm, source.norm_epsilon};
    source.parts.pop_back();
    if (!source.bias.empty()) tail.bias.assign(source.bias.end() - tail.parts[0].shape.rows, source.bias.end());
    std::unique_ptr<DeviceLinear> linear = load(source);
    linear->float_tail = load(tail);
    linear->float_tail->outputs = linear->outputs += linear->float_tail->outputs;
    return linear;
}

// In either layout, a matrix's first rows come first.
std::unique_ptr<DeviceLinear> WeightStore::share(const DeviceLinear& owner, const LinearSource& source) {
    std::unique_ptr<DeviceLinear> linear = start(source.shapes(), source.epilogue, shared_column_order(source),
                                                 ordered_norm(source), source.norm_epsilon, source.bias);
    linear->matrices = owner.matrices;
    for (PackedMatrix& matrix : linear->matrices.planes) matrix.rows = linear->outputs;
    for (TiledMatrix& matrix : linear->matrices.tiles) matrix.rows = linear->outputs;
    return linear;
}

std::unique_ptr<DeviceLinear> WeightStore::borrow(const HostLinear& weights) {
    std::vector<MatrixShape> parts;
    for (const StripMatrix& part : weights.parts) parts.push_back(part.shape);
    std::unique_ptr<DeviceLinear> linear =
        start(parts, weights.epilogue, weights.column_order, weights.norm, weights.norm_epsilon, weights.bias);
    linear->borrowed = &weights;
    linear->pin = Pin(weights.memory);
    return linear;
}

std::unique_ptr<DeviceLinear> WeightStore::start(std::vector<MatrixShape> parts, Epilogue epilogue,
                                                 const std::vector<int>& column_order, const std::vector<float>& norm,
                                                 float norm_epsilon, const std::vector<float>& bias) {
    auto linear = std::make_unique<DeviceLinear>();
    linear->id = next_id_++;
    linear->parts = std::move(parts);
    linear->outputs = output_width(linear->parts, epilogue);
    linear->epilogue = epilogue;
    linear->column_order = device_copy(column_order, "a column order", stream_);
    linear->norm = device_copy(norm, "a norm", stream_);
    linear->norm_epsilon = norm_epsilon;
    linear->bias = device_copy(bias, "a bias", stream_);
    return linear;
}

std::byte* WeightStore::allocate(DeviceLinear& owner) {
    std::size_t bytes = 0;
    for (const MatrixShape& part : owner.parts)
        bytes = round_up(bytes, matrix_alignment) + matrix_bytes(part, hardware_.tier);
    if (used_bytes_ + bytes > reserve_.bytes()) return (owner.own_memory = DeviceMemory(bytes, "weights")).data();
    return reserve_.data() + std::exchange(used_bytes_, used_bytes_ + round_up(bytes, matrix_alignment));
}

// Threads pack pieces as strips, and the GPU converts them, as it does borrowed weights.
void WeightStore::upload(const LinearSource& source, const DeviceLinear& target) const {
    std::size_t row_bytes = 0;
    for (const MatrixShape& part : target.parts) row_bytes += part.row_bytes();
    const int rows = std::ranges::max(target.parts, {}, &MatrixShape::rows).rows;
    const int piece_rows =
        std::min(round_up(static_cast<int>(ceil_div(piece_bytes, row_bytes)), repack_rows), round_up(rows, strip_rows));
    const DeviceMemory staged(piece_rows * row_bytes, "weights on their way");
    std::mutex mutex;
    share_out(ceil_div(rows, piece_rows), threads_, [&](int index) {
        const int first_row = index * piece_rows;
        const auto packed = std::make_unique_for_overwrite<std::byte[]>(staged.bytes());
        std::vector<std::byte> stored;
        std::size_t bytes = 0;
        for (auto part = source.parts.begin();
             const StripMatrix& strips : piece_of(target.parts, first_row, piece_rows, packed.get())) {
            for (int strip = 0; strip < strips.strip_count(); ++strip) {
                read_strip(*part, first_row / strip_rows + strip, stored, strips.strip(strip));
            }
            bytes += packed_bytes(strips.shape);
            ++part;
        }

        const DeviceScope scope(hardware_.ordinal);
        const std::lock_guard lock(mutex);
        stream_.copy(staged.data(), packed.get(), bytes, cudaMemcpyHostToDevice);
        repack({hardware_, stream_.get()}, target.parts, piece_of(target.parts, first_row, piece_rows, staged.data()),
               first_row, target.matrices);
    });
    stream_.wait();
}

}  // namespace qwenrt::cuda
