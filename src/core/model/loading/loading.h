#pragma once

#include <filesystem>

#include "core/model/loaded_model.h"

namespace qwenrt {

// Plans and loads, and plans again while GPUs turn out to be smaller than they said, or faulty. `options` are resolved.
Model::Impl load_model(const std::filesystem::path& path, const ModelOptions& options);

}  // namespace qwenrt
