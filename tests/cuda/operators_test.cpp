// The operator suite. gpu-check gives compute-sanitizer's tools the tests tagged for them.
#include "cuda/cuda_device.h"
#include "support/catch.h"

namespace qwenrt::test {
namespace {

// compute-sanitizer needs the small one, and the emulator can take the full one in some minutes.
reference::Budget budget() { return reference::chosen_budget(default_budget()); }

reference::DeviceUnderTest device_for(const TestGpu& gpu, cuda::Options options = {}) {
    return cuda_device(gpu, budget(), options);
}

TEST_CASE("products match the reference in every type", "[products][memcheck]") {
    const TestGpu gpu = GENERATE(from_range(tier_gpus()));
    const Testbed testbed(gpu);
    for (const TensorType type : reference::product_types())
        CHECK_NOTHROW(reference::check_linear(device_for(gpu), type));
}

TEST_CASE("products of mixed types match the reference", "[memcheck][racecheck]") {
    const TestGpu gpu = GENERATE(from_range(tier_gpus()));
    const Testbed testbed(gpu);
    CHECK_NOTHROW(reference::check_mixed_linear(device_for(gpu)));
}

TEST_CASE("experts match the reference", "[experts][memcheck][racecheck]") {
    const TestGpu gpu = GENERATE(from_range(tier_gpus()));
    const Testbed testbed(gpu);
    CHECK_NOTHROW(reference::check_experts(device_for(gpu)));
}

TEST_CASE("attention matches the reference", "[attention][memcheck]") {
    const TestGpu gpu = GENERATE(from_range(tier_gpus()));
    const Testbed testbed(gpu);
    CHECK_NOTHROW(reference::check_attention(device_for(gpu)));
}

TEST_CASE("DeltaNet and attention's gates match the reference", "[attention][memcheck][racecheck]") {
    const TestGpu gpu = GENERATE(from_range(tier_gpus()));
    const Testbed testbed(gpu);
    CHECK_NOTHROW(reference::check_delta_net(device_for(gpu)));
    CHECK_NOTHROW(reference::check_attention_gates(device_for(gpu)));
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

TEST_CASE("embeddings match the reference in planes too", "[memcheck]") {
    const Testbed testbed(best_gpu());
    for (const TypeTraits& type : tensor_types)
        CHECK_NOTHROW(reference::check_embed(device_for({best_gpu().name, GpuTier::dp4a}), type.type));
}

TEST_CASE("ops give the same bits in one list as one by one", "[memcheck][racecheck]") {
    const TestGpu gpu = GENERATE(from_range(tier_gpus()));
    const Testbed testbed(gpu);
    for (const TensorType type : {TensorType::q5_0, TensorType::bf16, TensorType::f16})
        CHECK_NOTHROW(reference::check_op_lists(device_for(gpu), type));
}

TEST_CASE("products match the reference without cuBLAS too", "[memcheck]") {
    const Testbed testbed(best_gpu());
    for (const TensorType type : {TensorType::f16, TensorType::bf16, TensorType::q4_0}) {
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
    const TestGpu gpu = GENERATE(best_gpu(), TestGpu{best_gpu().name, GpuTier::dp4a});
    const Testbed testbed(gpu);
    for (const TensorType type : reference::product_types()) {
        CHECK_NOTHROW(reference::check_bit_identity(device_for(gpu), type));
    }
}

}  // namespace
}  // namespace qwenrt::test
