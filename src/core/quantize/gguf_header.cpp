#include "core/quantize/gguf_header.h"

#include <algorithm>

#include "core/base/numbers.h"

namespace qwenrt {
namespace {

constexpr std::uint32_t gguf_version = 3;
constexpr std::uint64_t alignment = 32;  // the default, so it needs no key

}  // namespace

void GgufHeader::add_record(std::string_view bytes) {
    keys_ += bytes;
    ++key_count_;
}

std::uint64_t GgufHeader::add_tensor(const MatrixSource& tensor) {
    const std::uint64_t offset = data_bytes_;
    const std::vector<std::uint64_t> dimensions = tensor.dimensions();
    put(tensors_, tensor.name);
    put<std::uint32_t>(tensors_, dimensions.size());
    std::for_each(dimensions.rbegin(), dimensions.rend(), [&](std::uint64_t length) { put(tensors_, length); });
    put(tensors_, gguf_type_id(tensor.shape.type));
    put(tensors_, offset);
    ++tensor_count_;
    data_bytes_ += round_up<std::uint64_t>(tensor.shape.bytes(), alignment);
    return offset;
}

std::string GgufHeader::bytes() const {
    std::string bytes = "GGUF";
    put(bytes, gguf_version);
    put(bytes, tensor_count_);
    put(bytes, key_count_);
    bytes.append(keys_).append(tensors_);
    bytes.resize(round_up<std::uint64_t>(bytes.size(), alignment));
    return bytes;
}

}  // namespace qwenrt
