// The flags that name a model and say how to load it.
#pragma once

#include <string>
#include <string_view>

#include "common/arguments.h"
#include "qwenrt/model.h"

namespace qwenrt::tools {

inline constexpr int most_threads = 1024;
inline constexpr int most_batch = 1 << 16;
inline constexpr int most_context = 1 << 24;

struct ModelFlags {
    std::string path;
    std::string repository;
    std::string repository_file;  // after parsing, `repository` has it too
    std::string draft_repository;
    ModelOptions options{.speculate = false};  // until with_drafts()
    bool no_speculation = false;
    bool verbose = false;
};

// -m, -hf, --hf-file and -v.
void add_source_flags(Arguments& arguments, ModelFlags& flags);
void add_template_flag(Arguments& arguments, ModelOptions& options);
// -v alone.
void add_verbose_flag(Arguments& arguments, bool& verbose);
// -t alone.
void add_threads_flag(Arguments& arguments, int& threads);
// -t, -b and -ngl, of which qwen-bench takes lists instead.
void add_speed_flags(Arguments& arguments, ModelOptions& options);
// -c, --quantize, and the flags for devices, the KV cache, RoPE and adapters.
void add_placement_flags(Arguments& arguments, ModelOptions& options, const std::string& default_context);
// --lora and --lora-scaled alone.
void add_lora_flags(Arguments& arguments, std::vector<LoraAdapter>& adapters);
// -md, -hfd, -ngld and --no-speculation, for the tools that generate.
void add_draft_flags(Arguments& arguments, ModelFlags& flags);
void add_sharing_flags(Arguments& arguments, ModelOptions& options);

int parse_gpu_layers(std::string_view text);
Quantize parse_quantize(std::string_view text);

// Throws UsageError unless exactly one of -m and -hf was given, or if --device and -ngl disagree.
void require_model(const ModelFlags& flags);

}  // namespace qwenrt::tools
