// The small text files beside a model's weights.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "core/base/json_tree.h"

namespace qwenrt {

// Throws for a file over 64 MiB, and names a Git LFS pointer as such.
std::string read_small_file(const std::filesystem::path& path);

// The same without a leading BOM. Throws bad_file unless it is UTF-8.
std::string read_text_file(const std::filesystem::path& path);

JsonTree read_json_file(const std::filesystem::path& path, std::size_t most_values = max_setting_values);

}  // namespace qwenrt
