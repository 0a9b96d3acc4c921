#include "core/formats/fp8_weights.h"

#include <algorithm>
#include <cstring>

#include "core/base/fail.h"
#include "core/base/numbers.h"
#include "core/tensor/quant_blocks.h"

namespace qwenrt {
namespace {

constexpr int fp8_block = traits(TensorType::fp8).block;

// With no early exit, so that it vectorizes.
bool has_nan(std::span<const std::byte> codes) {
    std::byte largest{};
    for (const std::byte code : codes) largest = std::max(largest, code & std::byte{0x7f});
    return largest == std::byte{0x7f};
}

struct Fp8Reader {
    StoredTensor codes;
    StoredTensor scales;
    Fp8Blocks blocks;
    int rows;  // of one expert
    int columns;

    void operator()(int first_row, int count, std::byte* out) const {
        std::vector<std::byte> stored(static_cast<std::size_t>(count) * columns);
        codes.file->read(codes.offset + static_cast<std::uint64_t>(first_row) * columns, stored);
        if (has_nan(stored)) reject_tensor(codes, "holds a NaN; download it again");
        std::vector<float> row_scales;
        const std::byte* next = stored.data();
        for (int row = first_row; row < first_row + count; ++row) {
            if (row == first_row || row % rows % blocks.rows == 0) row_scales = scales_of(row);
            for (int column = 0; column < columns; column += fp8_block, next += fp8_block) {
                std::memcpy(out, &row_scales[column / blocks.columns], sizeof(float));
                out = std::copy_n(next, fp8_block, out + sizeof(float));
            }
        }
    }

    [[nodiscard]] std::vector<float> scales_of(int row) const {
        const std::uint64_t index = row / rows * ceil_div(rows, blocks.rows) + row % rows / blocks.rows;
        std::vector<float> values(scales.shape.back());
        std::vector<std::byte> stored(values.size() * traits(*scales.type).block_bytes);
        scales.file->read(scales.offset + index * stored.size(), stored);
        decode_values(*scales.type, stored.data(), values);
        return values;
    }
};

}  // namespace

std::optional<Fp8Blocks> read_fp8_blocks(const Settings& settings) {
    if (settings.word("quantization_config.quant_method") != "fp8") return std::nullopt;
    constexpr std::string_view key = "quantization_config.weight_block_size";
    const std::vector<int> size = settings.integers(key);
    const auto is_length = [](int length) { return length > 0 && length <= 1 << 20; };
    if (size.size() != 2 || !std::ranges::all_of(size, is_length) || size[1] % fp8_block != 0) {
        fail(ErrorCode::unsupported,
             "{}: qwenrt runs fp8 only in blocks whose width is a multiple of {}, with a {} such as [128, 128]; use a "
             "GGUF file, or the unquantized model",
             settings.source(), fp8_block, key);
    }
    return Fp8Blocks{size[0], size[1]};
}

MatrixSource fp8_source(const StoredTensor& codes, const StoredTensor& scales, Fp8Blocks blocks) {
    const bool is_stack = codes.shape.size() == 3;
    const auto experts = static_cast<int>(is_stack ? codes.shape.front() : 1);
    const auto rows = static_cast<int>(codes.shape[is_stack ? 1 : 0]);
    const auto columns = static_cast<int>(codes.shape.back());
    if (columns % fp8_block != 0) {
        fail(ErrorCode::unsupported,
             "{}: tensor {} has rows of {}, but qwenrt needs a multiple of {} for FP8; use a GGUF file, or the "
             "unquantized model",
             codes.file->name(), excerpt(codes.name), columns, fp8_block);
    }
    if (codes.bytes != stored_bytes(codes, TensorType::f32) / sizeof(float))
        reject_tensor(codes, "has the wrong size for its shape");
    if (!scales.type)
        reject_tensor(scales, fmt::format("is {}, but must be F32, F16 or BF16", excerpt(scales.type_name)));
    std::vector<std::uint64_t> shape = codes.shape;
    shape[is_stack ? 1 : 0] = ceil_div(rows, blocks.rows);
    shape.back() = ceil_div(columns, blocks.columns);
    require_shape(scales, shape);
    return {codes.name,
            {TensorType::fp8, experts * rows, columns},
            Fp8Reader{codes, scales, blocks, rows, columns},
            {},
            is_stack ? experts : 0};
}

}  // namespace qwenrt
