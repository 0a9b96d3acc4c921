// Merging adapters. tests/tools/test_lora.py compares whole models with PEFT.
#include "core/model/loading/noise.h"
#include "core/model/weights/hybrid_tensors.h"
#include "core/model/weights/low_rank.h"
#include "core/model/weights/reordering.h"
#include "core/model/weights/weights.h"
#include "core/tensor/float_rows.h"
#include "support/catch.h"

namespace qwenrt::test {
namespace {

TEST_CASE("an update far below a step of the weights' type survives merging") {
    constexpr int size = 512;
    constexpr float scale = 2e-4F;  // the weights are about 0.1
    const TensorType type = GENERATE(TensorType::bf16, TensorType::q8_0, TensorType::q4_0, TensorType::q4_k);
    CAPTURE(traits(type).name);
    const MatrixSource base = noise_matrix({type, size, size}, 1);
    const std::vector<float> a = noise_vector(size, 2, 0, 1), b = noise_vector(size, 3, 0, 1);
    const MatrixSource sum =
        merged(base, {{float32_matrix(a, size), float32_matrix(b), scale}}, merged_type(base.shape));

    const std::vector<float> before = read_vector(base), after = read_vector(sum);
    double kept = 0, whole = 0;
    for (std::size_t i = 0; i < before.size(); ++i) {
        const double update = scale * b[i / size] * a[i % size];
        kept += (after[i] - before[i]) * update;
        whole += update * update;
    }
    CHECK(kept / whole == Approx(1).margin(0.1));
    // However a backend cuts the matrix into pieces.
    CHECK(read_floats(sum, size - 3, 3) == std::vector(after.end() - 3 * size, after.end()));
}

TEST_CASE("a GGUF adapter's value heads go back to a packed model's order") {
    const DeltaNetShape grouped{.key_heads = 2, .value_heads = 6, .head_size = 32};
    const MatrixSource tiled = float32_matrix({0, 3, 1, 4, 2, 5});
    CHECK(read_vector(with_model_heads(Role::delta_a, tiled, grouped, /*is_tiled=*/true)) ==
          std::vector<float>{0, 1, 2, 3, 4, 5});
}

}  // namespace
}  // namespace qwenrt::test
