// The flags that name a model and say how to load it.
#pragma once

#include <filesystem>
#include <stop_token>
#include <string>
#include <string_view>

#include "common/arguments.h"
#include "common/progress_bar.h"
#include "qwenrt/model.h"

namespace qwenrt::tools {

inline constexpr int most_threads = 1024;
inline constexpr int most_batch = 1 << 16;
inline constexpr int most_context = 1 << 24;

struct ModelFlags {
    std::string path;
    std::string repository;
    ModelOptions options;
    bool verbose = false;
};

// -m, -hf and -v.
void add_source_flags(Arguments& arguments, ModelFlags& flags);
// -t, -b and -ngl, of which qwen-bench takes lists instead.
void add_speed_flags(Arguments& arguments, ModelOptions& options);
// -c, --quantize, and the flags that choose devices.
void add_placement_flags(Arguments& arguments, ModelOptions& options, const std::string& default_context);

int parse_gpu_layers(std::string_view text);
Quantize parse_quantize(std::string_view text);

ProgressCallback show_progress(ProgressBar& bar);
LogCallback show_log(ProgressBar& bar, LogLevel least);

// Throws UsageError unless exactly one of -m and -hf was given.
void require_model(const ModelFlags& flags);

// The model's path, after any download.
std::filesystem::path locate_model(const ModelFlags& flags, const std::stop_token& stop = {});

// Shows progress, and then says what runs where.
Model load_model(const std::filesystem::path& path, const ModelFlags& flags, const std::stop_token& stop = {});

// "cpu", "cuda:0+cpu", ...
std::string device_names(const Plan& plan);

}  // namespace qwenrt::tools
