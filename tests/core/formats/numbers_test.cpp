// Decoding and rounding, against the answers of the gguf package and numpy.
#include "core/base/numbers.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "core/formats/checkpoint.h"
#include "core/formats/files.h"
#include "core/tensor/quant_blocks.h"

namespace qwenrt::test {
namespace {

template <class T>
std::vector<T> fixture(const std::string& name) {
    static const Checkpoint blocks = open_checkpoint("core/formats/fixtures/blocks.gguf");
    const StoredTensor& tensor = blocks.tensors.at(name);
    std::vector<T> values(tensor.bytes / sizeof(T));
    tensor.file->read(tensor.offset, std::as_writable_bytes(std::span(values)));
    return values;
}

TEST_CASE("every GGUF type decodes to exactly the gguf package's values") {
    for (const TypeTraits& type : tensor_types) {
        if (!type.is_gguf()) continue;
        const std::string name(type.name);
        INFO(name);
        const auto expected = fixture<float>(name + ".decoded");
        const auto stored = fixture<std::byte>(name);
        REQUIRE(stored.size() == MatrixShape{type.type, 2, 512}.bytes());
        std::vector<float> values(expected.size());
        decode_values(type.type, stored.data(), values);
        CHECK(values == expected);
    }
}

TEST_CASE("every finite FP8 code has torch's value") {
    std::vector<float> values;
    for (int code = 0; code < 255; ++code) {
        if (code != 127) values.push_back(code_value(traits(TensorType::fp8), static_cast<std::uint8_t>(code)));
    }
    CHECK(values == fixture<float>("E4M3.decoded"));
}

TEST_CASE("a block with a zero point decodes to exactly scale * (code - zero)") {
    const int bits = GENERATE(4, 8);
    const int group = GENERATE(32, 128);
    const int zero = GENERATE(0, 7, 16, 255, 256);
    const std::uint16_t scale = GENERATE(0x0001, 0x2bff, 0xfbff);
    const TensorType type = zero_point_type(bits, group);
    std::vector<std::uint32_t> words{scale | static_cast<std::uint32_t>(zero) << 16};
    std::vector<double> expected;
    for (int i = 0; i < group; ++i) {
        const std::uint32_t code = (37 * i + i / 16) % (1 << bits);
        if (i * bits % 32 == 0) words.push_back(0);
        words.back() |= code << (i * bits % 32);
        expected.push_back(double{f16_to_float(scale)} * (static_cast<int>(code) - zero));
    }
    REQUIRE(4 * words.size() == MatrixShape{type, 1, group}.bytes());
    std::vector<float> values(group);
    decode_values(type, std::as_bytes(std::span(words)).data(), values);
    CHECK(std::vector<double>(values.begin(), values.end()) == expected);
}

TEST_CASE("floats round to 16 bits as numpy and the gguf package round them") {
    std::vector<std::uint16_t> halves;
    std::vector<std::uint16_t> brain_floats;
    for (const float value : fixture<float>("round")) {
        halves.push_back(float_to_f16(value));
        brain_floats.push_back(float_to_bf16(value));
    }
    CHECK(halves == fixture<std::uint16_t>("round.F16"));
    CHECK(brain_floats == fixture<std::uint16_t>("round.BF16"));
    for (const float nan : {std::bit_cast<float>(0x7f800001), std::bit_cast<float>(0xffffffff)}) {
        CHECK(std::isnan(f16_to_float(float_to_f16(nan))));
        CHECK(std::isnan(bf16_to_float(float_to_bf16(nan))));
    }
}

TEST_CASE("every finite float16 has the value that IEEE 754 defines, and converts back") {
    int wrong = 0;
    for (std::uint16_t half = 0; half < 0x7c00; ++half) {
        const int exponent = half >> 10;
        const auto value =
            static_cast<float>(std::ldexp(half % 1024 + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25));
        if (f16_to_float(half) != value || f16_to_float(half | 0x8000) != -value || float_to_f16(value) != half)
            ++wrong;
    }
    CHECK(wrong == 0);
    CHECK(f16_to_float(0xfc00) == -std::numeric_limits<float>::infinity());
}

}  // namespace
}  // namespace qwenrt::test
