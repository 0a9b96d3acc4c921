// Finding and loading the model that the flags name, with progress on standard error.
#pragma once

#include <filesystem>
#include <stop_token>
#include <string>
#include <vector>

#include "common/model_flags.h"
#include "common/progress_bar.h"

namespace qwenrt::tools {

ProgressCallback show_progress(ProgressBar& bar);
LogCallback show_log(ProgressBar& bar, LogLevel least);

// For DownloadOptions::on_preview: refuses a model that would not load.
void require_support(const std::string& repository, const std::filesystem::path& preview);

// The model's path, after any download.
std::filesystem::path locate_model(const ModelFlags& flags, const std::stop_token& stop = {});

// The files of the model and of its adapters.
std::vector<std::filesystem::path> input_files(const std::filesystem::path& model, const ModelFlags& flags);

// For the tools that generate: asks for what drafts need, and has the draft model's path after any download.
ModelFlags with_drafts(ModelFlags flags, const std::stop_token& stop = {});

// Those in the Hugging Face cache, if this build can download, and then Ollama's.
std::vector<LocalModel> list_local_models();

// Shows progress, and then says what runs where.
Model load_model(const std::filesystem::path& path, const ModelFlags& flags, const std::stop_token& stop = {});

// "cpu", "cuda:0+cpu", ...
std::string device_names(const Plan& plan);

}  // namespace qwenrt::tools
