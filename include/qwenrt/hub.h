// Downloads from the Hugging Face hub. Link qwenrt::hub.
#pragma once

#include <filesystem>
#include <functional>
#include <stop_token>
#include <string_view>
#include <vector>

#include "qwenrt/common.h"
#include "qwenrt/error.h"
#include "qwenrt/model.h"

namespace qwenrt::hub {

struct DownloadOptions {
    ProgressCallback on_progress = {};
    LogCallback on_log = {};
    /// Makes download() throw cancelled. The next call resumes.
    std::stop_token stop = {};
    /// Before files of over 64 MiB are fetched, gets a path for Model::inspect: a temporary copy of the model with
    /// zeros in place of their weights. Throw to refuse the model.
    std::function<void(const std::filesystem::path&)> on_preview = {};
};

/// Returns a path for Model::load, given "ORG/NAME" or "ORG/NAME:QUANT". Files live in the standard Hugging Face
/// cache, and a cached model needs no network. Safe to call from several threads and processes.
QWENRT_API std::filesystem::path download(std::string_view model, const DownloadOptions& options = {});

/// The GGUF and safetensors models in that cache, unfinished downloads included, by repository. Needs no network.
QWENRT_API std::vector<LocalModel> list_cached_models();

}  // namespace qwenrt::hub
