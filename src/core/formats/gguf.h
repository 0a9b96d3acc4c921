// GGUF versions 2 and 3.
#pragma once

#include <filesystem>
#include <vector>

#include "core/formats/settings.h"
#include "core/formats/stored_tensor.h"

namespace qwenrt {

enum class GgufValueType : std::uint32_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, array, u64, i64, f64 };

// For one of GGUF's own types.
std::uint32_t gguf_type_id(TensorType type);

// Where a key and its value lie in their file.
struct GgufRecord {
    std::string key;
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;
};

struct Gguf {
    Settings metadata;
    std::vector<StoredTensor> tensors;
    std::vector<GgufRecord> records;
};

// The header of one file, which may be a shard.
Gguf read_gguf_file(const std::filesystem::path& path);

// The first shard's metadata and every shard's tensors, given any shard or a whole file.
Gguf read_gguf(const std::filesystem::path& path);

// Where `path` is named as a shard is, the first of its set; otherwise `path`.
std::filesystem::path first_gguf_shard(const std::filesystem::path& path);

}  // namespace qwenrt
