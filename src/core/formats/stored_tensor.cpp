#include "core/formats/stored_tensor.h"

#include <algorithm>
#include <utility>

#include "core/base/fail.h"
#include "core/formats/bad_download.h"
#include "core/formats/settings.h"

namespace qwenrt {
namespace {

std::string shape_text(const std::vector<std::uint64_t>& shape) {
    std::string text;
    for (const std::uint64_t length : shape) text += fmt::format("{}{}", text.empty() ? "" : ", ", length);
    return "[" + text + "]";
}

}  // namespace

void reject_tensor(const StoredTensor& tensor, std::string_view problem) {
    fail(ErrorCode::bad_file, "{}: tensor {} {}", tensor.file->name(), excerpt(tensor.name), problem);
}

void require_shape(const StoredTensor& tensor, const std::vector<std::uint64_t>& shape) {
    if (tensor.shape == shape) return;
    reject_tensor(tensor, fmt::format("has shape {}, but the model's settings call for {}", shape_text(tensor.shape),
                                      shape_text(shape)));
}

std::uint64_t stored_bytes(const StoredTensor& tensor, TensorType type) {
    std::uint64_t values = 1;
    for (const std::uint64_t length : tensor.shape) {
        if (length != 0 && values > max_file_bytes / sizeof(float) / length) {
            reject_tensor(tensor, fmt::format("is impossibly large, with a dimension of {}", length));
        }
        values *= length;
    }
    const TypeTraits& layout = traits(type);
    const std::uint64_t row = tensor.shape.empty() ? 1 : tensor.shape.back();
    if (row % layout.block != 0) {
        reject_tensor(tensor,
                      fmt::format("has rows of {}, but {} comes in blocks of {}", row, layout.name, layout.block));
    }
    return values / layout.block * layout.block_bytes;
}

void check_extents(std::vector<StoredTensor>& tensors) {
    std::ranges::sort(tensors, {}, [](const StoredTensor& tensor) { return std::pair(tensor.offset, tensor.bytes); });
    std::uint64_t end = 0;
    for (const StoredTensor& tensor : tensors) {
        if (tensor.offset < end) reject_tensor(tensor, fmt::format("overlaps another at byte {}", tensor.offset));
        end = tensor.offset + tensor.bytes;
    }
    if (!tensors.empty() && end > tensors.back().file->size()) fail_cut_short(*tensors.back().file, end);
}

void append_tensors(std::vector<StoredTensor> shard, std::vector<StoredTensor>& tensors) {
    for (StoredTensor& tensor : shard) {
        if (tensors.size() == max_tensors) {
            reject_tensor(tensor, fmt::format("is beyond the limit of {} tensors in a model", max_tensors));
        }
        tensors.push_back(std::move(tensor));
    }
}

void require_shards(const std::vector<std::filesystem::path>& shards) {
    constexpr int most_named = 16;
    int missing = 0;
    std::string names;
    for (const auto& shard : shards) {
        if (std::filesystem::exists(shard) || ++missing > most_named) continue;
        names += (missing > 1 ? ", " : "") + shard.string();
    }
    if (missing == 0) return;
    fail(ErrorCode::not_found, "{} of the model's {} shards {} missing: {}{}; download them all into one folder",
         missing, shards.size(), missing == 1 ? "is" : "are", names, missing > most_named ? ", ..." : "");
}

MatrixSource stored_source(const StoredTensor& tensor, const std::vector<std::uint64_t>& lengths) {
    const int experts = lengths.size() == 3 ? static_cast<int>(lengths[0]) : 0;
    const MatrixShape shape{*tensor.type, static_cast<int>(experts > 0 ? experts * lengths[1] : lengths[0]),
                            lengths.size() > 1 ? static_cast<int>(lengths.back()) : 1};
    return {tensor.name,
            shape,
            [file = tensor.file, offset = tensor.offset, row_bytes = shape.row_bytes()](int first_row, int count,
                                                                                        std::byte* out) {
                file->read(offset + first_row * row_bytes, {out, count * row_bytes});
            },
            {},
            experts};
}

}  // namespace qwenrt
