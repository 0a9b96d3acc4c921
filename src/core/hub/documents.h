// The JSON documents that tell which files a model needs.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "core/hub/selection.h"

namespace qwenrt::hub {

// The files on one page of the hub's tree listing, less any whose name leads out of its folder.
// Empty if `text` is no such page.
std::optional<Listing> parse_tree_page(std::string_view text);

// The listing that huggingface_hub keeps under trees/. Empty if it is missing or unreadable.
std::optional<Listing> read_python_listing(const std::filesystem::path& path);

// The shards that a safetensors index names. Throws bad_file.
Listing read_shard_names(const std::filesystem::path& index);

bool holds_chat_template(const std::filesystem::path& tokenizer_config);

}  // namespace qwenrt::hub
