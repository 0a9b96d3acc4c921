// Each wrapper of cuda/intrinsics.cuh does what its contract says, in the emulator and on a real GPU alike.
#include <bit>
#include <cmath>
#include <cstring>

#include "core/base/numbers.h"
#include "cuda/hardware.h"
#include "cuda/probes.h"
#include "cuda/testbed.h"
#include "reference/random_data.h"
#include "support/catch.h"

namespace qwenrt::test {
namespace {

using cuda::Tier;
using Words = std::vector<std::uint32_t>;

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
    CHECK(run_probe(Probe::load_in_place, in) == reversed);
    CHECK(run_probe(Probe::copy_async, in) == reversed);
    CHECK(run_probe(Probe::copy_async_or_zero, in) ==
          make_words([&](int i) { return i / 4 % 2 == 0 ? reversed[i] : 0; }));
    // Twice through one barrier. A GPU without bulk copies leaves zeros.
    const bool has_bulk_copies = cuda::open_gpu(0).dependent_launch;
    CHECK(run_probe(Probe::copy_bulk, in) == make_words([&](int i) { return has_bulk_copies ? reversed[i] : 0; }));
}

TEST_CASE("arithmetic keeps its contracts", "[memcheck]") {
    const Testbed testbed(GENERATE(from_range(all_gpus())));
    const auto bits = [](float value) { return std::bit_cast<std::uint32_t>(value); };
    const auto evaluate = [](Probe probe, Words operands) {
        operands.resize(probe_words);
        return run_probe(probe, operands)[0];
    };
    CHECK(evaluate(Probe::pack_bf16, {0x3f808000, 0x3f818000}) == 0x3f823f80);  // two ties
    CHECK(evaluate(Probe::twice, {0x12345678, 0}) == 0x56785678);
    CHECK(evaluate(Probe::twice, {0x12345678, 1}) == 0x12341234);
    CHECK(std::bit_cast<float>(evaluate(Probe::fast_exp2, {bits(-1.5F)})) == Approx(0.35355339).epsilon(3e-7));
    CHECK(evaluate(Probe::fast_exp2, {bits(-130)}) == 0);
    CHECK(evaluate(Probe::fast_exp2, {bits(-INFINITY)}) == 0);
    if (cuda::open_gpu(0).tier != Tier::bf16) return;
    // The bytes 3 and 255, times 2^127, plus 0 and -2: 3 / 64 and 127 / 64.
    CHECK(evaluate(Probe::fma_bf16, {0x00ff0003, 0x7f007f00, 0xc0000000}) == 0x3ffe3d40);
    // (1 + 2^-7)^2 - (1 + 2^-6) is 2^-14 only if the product is not rounded. 129 * 1.5 is a tie, which goes to 194.
    CHECK(evaluate(Probe::fma_bf16, {0x43013f81, 0x3fc03f81, 0x0000bf82}) == 0x43423880);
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

    CHECK(run_probe(Probe::transpose_matrix, matrices) == run_probe(Probe::load_matrices_transposed, matrices));

    const auto byte = [](int value) { return static_cast<std::int8_t>(value); };
    const auto half = [](int value) { return float_to_f16(static_cast<float>(value)); };
    check_mma<int>(Probe::mma_s8_m8n8k16, 8, 16, byte);
    check_mma<float>(Probe::mma_f16_m16n8k8, 16, 8, half);
    if (tier == Tier::turing) return;
    check_mma<int>(Probe::mma_s8_m16n8k16, 16, 16, byte);
    check_mma<int>(Probe::mma_s8_m16n8k32, 16, 32, byte);
    check_mma<float>(Probe::mma_f16_m16n8k16, 16, 16, half);
    check_mma<float>(Probe::mma_bf16_m16n8k16, 16, 16,
                     [](int value) { return float_to_bf16(static_cast<float>(value)); });
}

}  // namespace
}  // namespace qwenrt::test
