#include "core/model/loading/noise.h"

#include <cstring>

#include "core/base/numbers.h"
#include "core/tensor/quant_blocks.h"

namespace qwenrt {
namespace {

// From -1 to 1.
float noise(std::uint32_t index) {
    index = (index ^ index >> 16) * 0x9e3779b1U;
    index = (index ^ index >> 15) * 0x85ebca6bU;
    return static_cast<float>(static_cast<std::int32_t>(index ^ index >> 13)) * 0x1p-31F;
}

template <class T>
void store(std::byte* out, T value) {
    std::memcpy(out, &value, sizeof value);
}

// Any bytes are a block, once its float16 fields make weights of about 0.1 around 0.
void write_block(const TypeTraits& type, std::uint32_t seed, std::byte* out) {
    if (type.type == TensorType::f32) return store(out, noise(seed) / 8);
    if (type.type == TensorType::f16) return store(out, float_to_f16(noise(seed) / 8));
    if (type.type == TensorType::bf16) return store(out, float_to_bf16(noise(seed) / 8));
    for (int i = 0; i < type.block_bytes; ++i) out[i] = static_cast<std::byte>(static_cast<int>(noise(seed + i) * 128));
    scale_block(type.type, 0.07F, 1, out);
}

}  // namespace

std::vector<float> noise_vector(int length, std::uint32_t seed, float mean, float spread) {
    std::vector<float> values(length);
    for (int i = 0; i < length; ++i) values[i] = mean + spread * noise((seed << 20) + i);
    return values;
}

MatrixSource noise_matrix(const MatrixShape& shape, std::uint32_t seed) {
    return {"self-check", shape, [shape, seed](int first_row, int count, std::byte* out) {
                const TypeTraits& layout = traits(shape.type);
                const auto first_byte = static_cast<std::uint32_t>(first_row * shape.row_bytes());
                for (std::uint32_t at = 0; at < count * shape.row_bytes(); at += layout.block_bytes) {
                    write_block(layout, (seed << 24) + first_byte + at, out + at);
                }
            }};
}

}  // namespace qwenrt
