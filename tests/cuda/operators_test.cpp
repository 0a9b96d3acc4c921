// The instructions, then the operator suite. gpu-check gives compute-sanitizer's tools the tests tagged for them.
#include <cstdlib>
#include <cstring>

#include "core/base/numbers.h"
#include "cuda/cuda_device.h"
#include "cuda/probes.h"
#include "cuda/testbed.h"
#include "reference/random_data.h"
#include "support/catch.h"

namespace qwenrt::test {
namespace {

using cuda::Tier;
using Words = std::vector<std::uint32_t>;

// compute-sanitizer needs the small one, and the emulator can take the full one in some minutes.
reference::Budget budget() { return reference::chosen_budget(default_budget()); }

reference::DeviceUnderTest device_for(const TestGpu& gpu, cuda::Options options = {}) {
    options.tensor_cores = gpu.tensor_cores;
    return cuda_device(gpu.name, budget(), options);
}

template <class T>
void append(Words& words, const std::vector<T>& values) {
    const std::size_t first = words.size();
    words.resize(first + values.size() * sizeof(T) / 4);
    std::memcpy(&words[first], values.data(), values.size() * sizeof(T));
}

// Whole numbers, so that float sums are exact too.
template <class Sum, class Encode>
void check_mma(Probe probe, int m, int k, Encode encode) {
    reference::Random random(1);
    const auto number = [&] { return static_cast<int>(random() % 256) - 128; };
    std::vector<int> factors((m + 8) * k);  // A's rows, then B's columns
    std::vector<decltype(encode(0))> encoded;
    for (int& factor : factors) encoded.push_back(encode(factor = number()));
    std::vector<Sum> sums(m * 8);
    for (Sum& sum : sums) sum = static_cast<Sum>(number());
    Words in;
    append(in, encoded);
    append(in, sums);

    for (int i = 0; i < m * 8; ++i) {
        for (int j = 0; j < k; ++j) sums[i] += static_cast<Sum>(factors[i / 8 * k + j] * factors[(m + i % 8) * k + j]);
    }
    Words expected;
    append(expected, sums);
    expected.resize(probe_words);
    CAPTURE(m, k, sizeof encoded[0]);
    CHECK(run_probe(probe, in) == expected);
}

template <class Function>
Words make_words(Function word) {
    Words words(probe_words);
    for (int i = 0; i < probe_words; ++i) words[i] = word(i);
    return words;
}

TEST_CASE("copies and loads keep their contracts", "[memcheck][racecheck]") {
    const Testbed testbed(GENERATE(from_range(all_gpus())));
    const Words in = make_words([](int i) { return i; });
    const Words reversed = make_words([](int i) { return (31 - i / 4) * 4 + i % 4; });
    CHECK(run_probe(Probe::load_streaming, in) == reversed);
    CHECK(run_probe(Probe::copy_async, in) == reversed);
}

TEST_CASE("tensor core instructions keep their contracts", "[memcheck]") {
    const Testbed testbed(GENERATE(from_range(all_gpus())));
    const Tier tier = cuda::open_gpu(0).tier;
    if (tier == Tier::dp4a) return;
    // Each element is 64 * matrix + 8 * row + column.
    const Words matrices = make_words([](int i) { return 2 * i | (2 * i + 1) << 16; });
    CHECK(run_probe(Probe::load_matrices, matrices) == matrices);
    CHECK(run_probe(Probe::load_matrices_transposed, matrices) == make_words([](int i) {
              const int first = i / 32 * 64 + i % 4 * 16 + i % 32 / 4;
              return first | (first + 8) << 16;
          }));

    const auto byte = [](int value) { return static_cast<std::int8_t>(value); };
    const auto half = [](int value) { return float_to_f16(static_cast<float>(value)); };
    check_mma<int>(Probe::mma_s8_m8n8k16, 8, 16, byte);
    check_mma<float>(Probe::mma_f16_m16n8k8, 16, 8, half);
    if (tier == Tier::turing) return;
    check_mma<int>(Probe::mma_s8_m16n8k16, 16, 16, byte);
    check_mma<int>(Probe::mma_s8_m16n8k32, 16, 32, byte);
    check_mma<float>(Probe::mma_f16_m16n8k16, 16, 16, half);
}

TEST_CASE("products match the reference in every type", "[products][memcheck]") {
    const TestGpu gpu = GENERATE(from_range(tier_gpus()));
    const Testbed testbed(gpu);
    for (const TypeTraits& type : tensor_types) CHECK_NOTHROW(reference::check_linear(device_for(gpu), type.type));
}

TEST_CASE("products of mixed types match the reference", "[memcheck][racecheck]") {
    const TestGpu gpu = GENERATE(from_range(tier_gpus()));
    const Testbed testbed(gpu);
    CHECK_NOTHROW(reference::check_mixed_linear(device_for(gpu)));
}

TEST_CASE("attention matches the reference", "[attention][memcheck]") {
    const TestGpu gpu = GENERATE(from_range(tier_gpus()));
    const Testbed testbed(gpu);
    CHECK_NOTHROW(reference::check_attention(device_for(gpu)));
}

TEST_CASE("an 8-bit cache matches the reference, and copes with outliers", "[attention][memcheck]") {
    const TestGpu gpu = GENERATE(from_range(tier_gpus()));
    const Testbed testbed(gpu);
    CHECK_NOTHROW(reference::check_int8_cache(device_for(gpu)));
    CHECK_NOTHROW(reference::check_key_outliers(device_for(gpu)));
    CHECK_NOTHROW(reference::check_bit_identity(device_for(gpu), TensorType::q4_0, TensorType::q8_0));
}

TEST_CASE("a copied page serves like its original", "[memcheck][racecheck]") {
    const TestGpu gpu = GENERATE(from_range(tier_gpus()));
    const Testbed testbed(gpu);
    CHECK_NOTHROW(reference::check_copy_page(device_for(gpu)));
}

TEST_CASE("embeddings, output rows and candidates match the reference", "[memcheck][racecheck]") {
    const Testbed testbed(best_gpu());
    const reference::DeviceUnderTest device = device_for(best_gpu());
    for (const TypeTraits& type : tensor_types) CHECK_NOTHROW(reference::check_embed(device, type.type));
    CHECK_NOTHROW(reference::check_keep_output_rows(device));
    CHECK_NOTHROW(reference::check_candidates(device));
}

TEST_CASE("16-bit products match the reference without cuBLAS too", "[memcheck]") {
    const Testbed testbed(best_gpu());
    for (const TensorType type : {TensorType::f16, TensorType::bf16}) {
        CHECK_NOTHROW(reference::check_linear(device_for(best_gpu(), {.cublas = false}), type));
    }
}

TEST_CASE("a replayed graph gives the bits of eager launches", "[memcheck]") {
    const Testbed testbed(best_gpu());
    for (const TensorType type : {TensorType::q5_0, TensorType::bf16}) {
        CHECK((reference::sample_logits(device_for(best_gpu()), type) ==
               reference::sample_logits(device_for(best_gpu(), {.graphs = false}), type)));
    }
}

TEST_CASE("cold runs repeat exactly, and decode rows ignore their neighbours") {
    const Testbed testbed(best_gpu());
    for (const TypeTraits& type : tensor_types) {
        CHECK_NOTHROW(reference::check_bit_identity(device_for(best_gpu()), type.type));
    }
}

}  // namespace
}  // namespace qwenrt::test
