// Whole models with experts, on the GPU and on the CPU beside it.
#include "core/engine/helpers.h"
#include "cuda/accuracy.h"
#include "cuda/testbed.h"

namespace qwenrt::test {
namespace {

Model load_experts(const std::string& path, ModelOptions options) {
    options.threads = 1;
    options.device = Device::cuda;
    options.main_gpu = 0;
    return Model::load(path, options);
}

// Rounding may decide between two experts at positions 10 and 47 of tiny-qwen3moe, and 29 of tiny-qwen3next.
void check_expert_logits(const Model& model, const std::string& path, int positions, int step_rows) {
    CAPTURE(model.plan().summary);
    REQUIRE_THAT(model.plan().summary, !ContainsSubstring("start-up check"));
    check_logits(model.impl().network, path, 0.03, positions, step_rows, /*outputs_from=*/11);
}

TEST_CASE("logits match transformers with experts on every tier", "[experts][memcheck]") {
    const TestGpu gpu = GENERATE(from_range(tier_gpus()));
    CAPTURE(gpu.name);
    const Testbed testbed(gpu);
    // Only the second has a shared expert, which changes the first product after a mixer.
    std::vector paths{"data/tiny-qwen3moe"};
    if (gpu.name == best_gpu().name) paths.push_back("data/tiny-qwen35moe.gguf");
    for (const char* path : paths) {
        const Model model = load_experts(path, {.context = 32, .gpu_tier = gpu.tier});
        CHECK(model.plan().devices.back().expert_layers == 2);
        check_expert_logits(model, path, 23, 20);
    }
}

TEST_CASE("logits match transformers with experts on the CPU, which longer prompts stream", "[experts][memcheck]") {
    const Testbed testbed(best_gpu());
    struct Split {
        const char* path;
        ModelOptions options;
        const char* cpu_work;
        int step_rows = 30;
        int positions = 45;
    };
    auto [path, options, cpu_work, step_rows, positions] = GENERATE(
        Split{"data/tiny-qwen3moe", {.cpu_expert_layers = ModelOptions::all_layers}, "the experts of 2 layers on cpu"},
        Split{"data/tiny-qwen2moe.gguf",
              {.gpu_tier = GpuTier::dp4a, .cpu_expert_layers = 1},
              "the experts of 1 layer on"},
        Split{"data/tiny-qwen3next",
              {.gpu_layers = 2, .cpu_expert_layers = 2},
              "1 of 3 layers and the experts of 1 more",
              24,
              29});
    options.context = page_tokens;
    const Model model = load_experts(path, options);
    CHECK_THAT(model.plan().summary, ContainsSubstring(cpu_work) && ContainsSubstring("stream the CPU's experts"));
    REQUIRE(model.impl().network.streamed->least_rows <= step_rows);
    // One step that streams, one that does not, and decode rows.
    check_expert_logits(model, path, positions, step_rows);
}

TEST_CASE("with experts, neither drafts nor a prompt change a decode row's bits", "[experts]") {
    const Testbed testbed(best_gpu());
    const int cpu_expert_layers = GENERATE(0, 2);
    const Model model =
        load_experts("data/tiny-qwen2moe.gguf", {.context = 256, .cpu_expert_layers = cpu_expert_layers});
    const auto logits_beside = [&](int drafts, int prompt_rows) {
        Transformer transformer(model.impl().network, 1);
        const std::array<Page, 4> pages{0, 1, 2, 3};
        Batch batch{some_tokens(1 + drafts + prompt_rows),
                    {{RowKind::decode, 0, 1 + drafts, 0, pages}},
                    {{0, {.logits = true}}}};
        batch.tokens[0] = 7;
        if (prompt_rows > 0)
            batch.segments.push_back({RowKind::prompt, 1 + drafts, prompt_rows, 0, std::span(pages).last(3)});
        REQUIRE(transformer.forward(batch, [] { return false; }));
        const std::span<const float> logits = transformer.results().front().logits;
        return std::vector(logits.begin(), logits.end());
    };
    const std::vector<float> alone = logits_beside(0, 0);
    for (const auto& [drafts, prompt_rows] : {std::pair(3, 0), {1, 20}, {0, 130}})
        CHECK((logits_beside(drafts, prompt_rows) == alone));
}

}  // namespace
}  // namespace qwenrt::test
