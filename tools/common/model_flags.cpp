#include "common/model_flags.h"

#include <algorithm>

#include "common/console.h"
#include "common/values.h"

namespace qwenrt::tools {
namespace {

CacheType parse_cache_type(std::string_view text) {
    return parse_choice<CacheType>(text, {{"f16", CacheType::f16}, {"q8_0", CacheType::q8_0}});
}

std::vector<float> parse_tensor_split(std::string_view text) {
    std::vector<float> shares;
    for (const std::string& share : split_list(text, ",/")) shares.push_back(parse_float(share, 0));
    if (std::ranges::max(shares) == 0) fail<UsageError>("'{}' gives no GPU a share", text);
    return shares;
}

// A path may have a comma of its own.
std::vector<std::string> split_paths(const std::string& text) {
    std::error_code unreadable;
    return std::filesystem::exists(text, unreadable) ? std::vector{text} : split_list(text);
}

LoraAdapter parse_scaled_lora(const std::string& text) {
    const std::size_t colon = text.rfind(':');
    if (colon == std::string::npos) fail<UsageError>("'{}' lacks a scale, as in adapter.gguf:0.5", text);
    return {text.substr(0, colon), parse_float(text.substr(colon + 1), -1000, 1000)};
}

void add_rope_flags(Arguments& arguments, RopeOptions& rope) {
    const auto number = [](std::optional<float>& field) {
        return [&field](const std::string& value) { field = parse_float(value, 1e-6F, 1e15F); };
    };
    arguments.option(
        "--rope-scaling", "none|linear|yarn", "How to lengthen the context (default: the model's way)",
        [&](const std::string& value) {
            using enum RopeScaling;
            rope.scaling = parse_choice<RopeScaling>(value, {{"none", none}, {"linear", linear}, {"yarn", yarn}});
        });
    arguments.option("--rope-scale", "N", "Make the context N times as long", number(rope.factor));
    arguments.option("--rope-freq-scale", "N", "The same as --rope-scale 1/N",
                     [&](const std::string& value) { rope.factor = 1 / parse_float(value, 1e-6F, 1e6F); });
    arguments.option("--rope-freq-base", "N", "RoPE's base", number(rope.base));
    arguments.option("--yarn-orig-ctx", "N", "The context that the model was trained for",
                     [&](const std::string& value) { rope.original_context = parse_int(value, 1, most_context); });
    arguments.option("--yarn-attn-factor", "N", "Multiplies YaRN's magnitude", number(rope.attention_factor));
    arguments.option("--yarn-beta-fast", "N", "Where YaRN's ramp begins (default: 32)", number(rope.beta_fast));
    arguments.option("--yarn-beta-slow", "N", "Where it ends (default: 1)", number(rope.beta_slow));
}

}  // namespace

void add_source_flags(Arguments& arguments, ModelFlags& flags) {
    arguments.group("Model");
    arguments.option("-m,--model", "PATH", "A GGUF file, a Hugging Face folder, or ollama:NAME",
                     [&](const std::string& value) { flags.path = value; });
    arguments.option("-hf,--hf-repo,-hfr", "ORG/NAME[:QUANT]", "Download from Hugging Face, or find in its cache",
                     [&](const std::string& value) { flags.repository = value; });
    arguments.option("-hff,--hf-file", "FILE", "That repository's GGUF file, in place of QUANT",
                     [&](const std::string& value) { flags.repository_file = value; });
    arguments.after_parsing([&] {
        if (flags.repository_file.empty()) return;
        if (flags.repository.empty()) fail<UsageError>("--hf-file needs -hf ORG/NAME");
        flags.repository = flags.repository.substr(0, flags.repository.find(':')) + ':' + flags.repository_file;
    });
    add_verbose_flag(arguments, flags.verbose);
}

void add_template_flag(Arguments& arguments, ModelOptions& options) {
    arguments.option("--chat-template-file", "FILE", "A Jinja template, in place of the model's own",
                     [&](const std::string& value) {
                         if (value.empty()) fail<UsageError>("the path is empty");
                         options.chat_template_file = value;
                     });
}

void add_verbose_flag(Arguments& arguments, bool& verbose) {
    arguments.flag("-v,--verbose", "Print what a bug report needs: version, files, settings and times", verbose);
}

void add_threads_flag(Arguments& arguments, int& threads) {
    arguments.option("-t,--threads", "N", "CPU threads (default: the physical cores at hand)",
                     [&](const std::string& value) { threads = std::max(parse_int(value, -1, most_threads), 0); });
}

void add_speed_flags(Arguments& arguments, ModelOptions& options) {
    add_threads_flag(arguments, options.threads);
    arguments.option("-b,--batch-size", "N", "Most tokens in one step (default: 512; GPU or experts: up to 2048)",
                     [&](const std::string& value) { options.batch = parse_int(value, 1, most_batch); });
    arguments.option("-ngl,--gpu-layers,--n-gpu-layers", "N|all|auto", "Layers on the GPU (default: as many as fit)",
                     [&](const std::string& value) { options.gpu_layers = parse_gpu_layers(value); });
}

void add_placement_flags(Arguments& arguments, ModelOptions& options, const std::string& default_context) {
    arguments.option("-c,--ctx-size", "N", fmt::format("Most tokens of one request (default: {})", default_context),
                     [&](const std::string& value) { options.context = parse_int(value, 0, most_context); });
    arguments.option("--quantize", "TYPE", "Convert float weights while loading: q8_0, q6_k, q5_k_m, q4_k_m or q4_0",
                     [&](const std::string& value) {
                         options.quantize = lower_case(value) == "none" ? Quantize::none : parse_quantize(value);
                     });
    arguments.option(
        "-dev,--device", "auto|cpu|cuda", "cuda fails rather than fall back (default: QWENRT_DEVICE)",
        [&](const std::string& value) {
            using enum Device;
            options.device = parse_choice<Device>(value, {{"auto", automatic}, {"cpu", cpu}, {"cuda", cuda}});
        });
    arguments.option("--isa", "auto|portable|avx2|avxvnni|avx512|neon",
                     "The CPU's kernels (default: QWENRT_ISA, or the best)", [&](const std::string& value) {
                         using enum Isa;
                         options.isa = parse_choice<Isa>(value, {{"auto", automatic},
                                                                 {"portable", portable},
                                                                 {"avx2", avx2},
                                                                 {"avxvnni", avxvnni},
                                                                 {"avx512", avx512},
                                                                 {"neon", neon}});
                     });
    arguments.option(
        "--gpu-tier", "auto|dp4a|turing|ampere|bf16", "The GPU's kernels (default: the best)",
        [&](const std::string& value) {
            using enum GpuTier;
            options.gpu_tier = parse_choice<GpuTier>(
                value, {{"auto", automatic}, {"dp4a", dp4a}, {"turing", turing}, {"ampere", ampere}, {"bf16", bf16}});
        });
    arguments.option("--max-memory", "MIB", "Most memory to use on each GPU", [&](const std::string& value) {
        options.max_gpu_bytes = static_cast<std::uint64_t>(parse_int(value, 1)) << 20;
    });
    arguments.option("-ts,--tensor-split", "A,B,...", "Each GPU's share of the layers",
                     [&](const std::string& value) { options.tensor_split = parse_tensor_split(value); });
    arguments.option("-mg,--main-gpu", "N", "The GPU to fill first (default: the emptiest)",
                     [&](const std::string& value) { options.main_gpu = parse_int(value, 0); });
    arguments.flag("-cmoe,--cpu-moe", "Keep all experts on the CPU",
                   [&] { options.cpu_expert_layers = ModelOptions::all_layers; });
    arguments.option("-ncmoe,--n-cpu-moe", "N", "Keep the first N layers' experts there (default: as few as must)",
                     [&](const std::string& value) { options.cpu_expert_layers = parse_int(value, 0); });
    arguments.option("-ctk,--cache-type-k", "f16|q8_0", "The type of cached keys (default: f16)",
                     [&](const std::string& value) { options.key_cache = parse_cache_type(value); });
    arguments.option("-ctv,--cache-type-v", "f16|q8_0", "The type of cached values (default: f16)",
                     [&](const std::string& value) { options.value_cache = parse_cache_type(value); });
    add_rope_flags(arguments, options.rope);
    add_lora_flags(arguments, options.lora);
}

void add_lora_flags(Arguments& arguments, std::vector<LoraAdapter>& adapters) {
    arguments.option("--lora", "PATH,...", "Merge LoRA adapters: PEFT's folders, or GGUF files",
                     [&](const std::string& value) {
                         for (const std::string& path : split_paths(value)) adapters.push_back({path});
                     });
    arguments.option("--lora-scaled", "PATH:SCALE,...", "The same, each with a strength other than 1",
                     [&](const std::string& value) {
                         for (const std::string& item : split_list(value)) adapters.push_back(parse_scaled_lora(item));
                     });
}

void add_draft_flags(Arguments& arguments, ModelFlags& flags) {
    ModelOptions& options = flags.options;
    arguments.option("-md,--model-draft,--spec-draft-model", "PATH",
                     "A smaller model with the same vocabulary, to draft tokens",
                     [&](const std::string& value) { options.draft_model = value; });
    arguments.option("-hfd,-hfrd,--hf-repo-draft,--spec-draft-hf", "ORG/NAME[:QUANT]", "The same, from Hugging Face",
                     [&](const std::string& value) { flags.draft_repository = value; });
    arguments.option("-ngld,--gpu-layers-draft,--n-gpu-layers-draft", "N|all|auto", "Its layers on the GPU",
                     [&](const std::string& value) { options.draft_gpu_layers = parse_gpu_layers(value); });
    arguments.flag("--no-speculation", "Decode one token a step; the text is the same", flags.no_speculation);
}

void add_sharing_flags(Arguments& arguments, ModelOptions& options) {
    options.cache_tokens = ModelOptions::automatic;
    arguments.option(
        "-np,--parallel", "N", fmt::format("Requests that run at once (default: {}; at most 256)", options.parallel),
        [&](const std::string& value) { options.parallel = parse_int(value, 1, ModelOptions::max_parallel); });
    arguments.option("--cache-tokens", "N",
                     "Size of the KV cache that they share (default: -c; without it, what a GPU holds)",
                     [&](const std::string& value) { options.cache_tokens = parse_int(value, 0, most_context); });
}

int parse_gpu_layers(std::string_view text) {
    if (lower_case(text) == "auto") return ModelOptions::automatic;
    if (lower_case(text) == "all") return ModelOptions::all_layers;
    return parse_int(text, ModelOptions::automatic);
}

Quantize parse_quantize(std::string_view text) {
    using enum Quantize;
    return parse_choice<Quantize>(
        text, {{"q8_0", q8_0}, {"q6_k", q6_k}, {"q5_k_m", q5_k_m}, {"q4_k_m", q4_k_m}, {"q4_0", q4_0}});
}

void require_model(const ModelFlags& flags) {
    if (flags.path.empty() == flags.repository.empty()) {
        fail<UsageError>("name one model, with either -m PATH or -hf ORG/NAME");
    }
    if (!flags.options.draft_model.empty() && !flags.draft_repository.empty()) {
        fail<UsageError>("name one draft model, with either -md PATH or -hfd ORG/NAME");
    }
    if (const int tokens = flags.options.cache_tokens; tokens > 0 && tokens < flags.options.context) {
        fail<UsageError>("--cache-tokens {} cannot hold one request of -c {}", tokens, flags.options.context);
    }
    if (flags.options.device == Device::cuda && flags.options.gpu_layers == 0) {
        fail<UsageError>("--device cuda asks for a GPU and -ngl 0 for none; drop one of them");
    }
}

}  // namespace qwenrt::tools
