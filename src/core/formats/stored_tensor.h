// Where a tensor lies in a file of either format.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/platform/file.h"
#include "core/tensor/tensor.h"

namespace qwenrt {

struct StoredTensor {
    std::string name;
    std::optional<TensorType> type;  // empty for one that qwenrt cannot run
    std::string type_name;
    std::vector<std::uint64_t> shape;  // slowest dimension first
    std::shared_ptr<const File> file;
    std::uint64_t offset = 0;  // from the file's start
    std::uint64_t bytes = 0;
};

// No size or offset that is accepted exceeds this, so that their sums cannot overflow.
inline constexpr std::uint64_t max_file_bytes = std::uint64_t{1} << 48;

inline constexpr std::size_t max_tensors = 1 << 18;  // in all of a model's files
inline constexpr std::size_t max_rank = 8;
inline constexpr std::size_t max_name_length = 256;  // of a tensor, a key or a shard, in bytes

// Throws "FILE: tensor NAME PROBLEM".
[[noreturn]] void reject_tensor(const StoredTensor& tensor, std::string_view problem);

void require_shape(const StoredTensor& tensor, const std::vector<std::uint64_t>& shape);

// What the tensor's shape takes in `type`. Throws unless its rows are whole blocks.
std::uint64_t stored_bytes(const StoredTensor& tensor, TensorType type);

// Sorts one file's tensors by offset. Throws if two overlap, or the file ends before they do.
void check_extents(std::vector<StoredTensor>& tensors);

// Adds one file's tensors to those of the files before it.
void append_tensors(std::vector<StoredTensor> shard, std::vector<StoredTensor>& tensors);

// Throws not_found, naming those that do not exist.
void require_shards(const std::vector<std::filesystem::path>& shards);

// `lengths` are [length], [rows, columns] or [experts, rows, columns], and have been checked, as has the type.
MatrixSource stored_source(const StoredTensor& tensor, const std::vector<std::uint64_t>& lengths);

}  // namespace qwenrt
