// The shared operator suite, on the tier that the variable QWENRT_TEST_TIER names.
#include <cstdlib>
#include <iostream>
#include <string>

#include "cpu/cpu_backend.h"
#include "cpu/dispatch.h"
#include "reference/operator_suite.h"
#include "support/catch.h"

namespace qwenrt::cpu {

// The AVX-512 tier, built over SIMDe.
Kernels simulated_avx512_kernels();
ProductKernels simulated_avx512_bf16_product();
extern const bool simulated_spare_adders = true;

namespace {

Kernels tier_kernels(const std::string& tier) {
#ifdef QWENRT_HAS_SIMDE_TIER
    if (tier == "avx512-simde") {
        Kernels kernels = simulated_avx512_kernels();
        kernels.products[static_cast<std::size_t>(TensorType::bf16)] = simulated_avx512_bf16_product();
        return kernels;
    }
    if (tier == "neon-simulated") return neon_kernels();
#endif
    for (const Isa isa : {Isa::automatic, Isa::portable, Isa::avx2, Isa::avxvnni, Isa::avx512, Isa::neon}) {
        if (isa_name(isa) == tier && supports(isa)) return kernels_for(isa);
    }
    std::cerr << "skipped: this CPU has no " << tier << " tier\n";
    std::exit(77);
}

reference::DeviceUnderTest device() {
    const char* variable = std::getenv("QWENRT_TEST_TIER");
    const std::string tier = variable != nullptr ? variable : "auto";
    // Known only for an emulated processor.
    if (const char* best = std::getenv("QWENRT_TEST_BEST_TIER")) REQUIRE(isa_name(best_isa()) == best);
    const Kernels kernels = tier_kernels(tier);
    const bool rounds_to_bf16 = kernels.product(TensorType::bf16).prepare != kernels.product(TensorType::f32).prepare;
    const bool is_simulated = tier == "avx512-simde" || tier == "neon-simulated";
    return {
        .name = tier,
        .make_backend = [=](const DeviceShape& shape,
                            const Rope& rope) { return make_backend(shape, rope, kernels, 2); },
        .arithmetic = [=](const reference::ProductRows& /*rows*/, TensorType type) -> reference::Arithmetic {
            if (traits(type).has_integers())
                return {.inputs = reference::Rounding::int8, .largest_code = kernels.product(type).largest_input_code};
            return {type == TensorType::bf16 && rounds_to_bf16 ? reference::Rounding::bf16 : reference::Rounding::none};
        },
        .budget = reference::chosen_budget(is_simulated ? reference::Budget::small : reference::Budget::full),
    };
}

TEST_CASE("products and embeddings match the reference in every type") {
    for (const TensorType type : reference::product_types()) CHECK_NOTHROW(reference::check_linear(device(), type));
    for (const TypeTraits& type : tensor_types) CHECK_NOTHROW(reference::check_embed(device(), type.type));
    CHECK_NOTHROW(reference::check_mixed_linear(device()));
}

TEST_CASE("experts match the reference") { CHECK_NOTHROW(reference::check_experts(device())); }

TEST_CASE("DeltaNet matches the reference") { CHECK_NOTHROW(reference::check_delta_net(device())); }

TEST_CASE("attention matches the reference") {
    CHECK_NOTHROW(reference::check_attention(device()));
    CHECK_NOTHROW(reference::check_attention_gates(device()));
    CHECK_NOTHROW(reference::check_copy_page(device()));
}

TEST_CASE("an 8-bit cache matches the reference, and copes with outliers") {
    CHECK_NOTHROW(reference::check_int8_cache(device()));
    CHECK_NOTHROW(reference::check_key_outliers(device()));
    CHECK_NOTHROW(reference::check_bit_identity(device(), TensorType::q4_0, TensorType::q8_0));
}

TEST_CASE("output rows and their candidates") {
    CHECK_NOTHROW(reference::check_keep_output_rows(device()));
    CHECK_NOTHROW(reference::check_candidates(device()));
}

TEST_CASE("a row's bits depend on neither batch nor threads") {
    for (const TensorType type : reference::product_types())
        CHECK_NOTHROW(reference::check_bit_identity(device(), type));
    for (const TensorType type : {TensorType::q5_0, TensorType::bf16})
        CHECK_NOTHROW(reference::check_op_lists(device(), type));
}

}  // namespace
}  // namespace qwenrt::cpu
