// Which of a repository's files make up the model.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/hub/names.h"

namespace qwenrt::hub {

using Listing = std::set<std::string>;

inline constexpr std::string_view shard_index = "model.safetensors.index.json";

struct Selection {
    std::vector<std::string> files;  // without the shards that only shard_index names
    std::string entry;               // the GGUF file to open; empty for a folder
    bool has_index = false;
    std::string substitute;           // the type that stands in for a missing default_quant
    std::vector<std::string> rivals;  // other GGUF models that the name fits as well
};

// A folder where the repository has one and no QUANT is given, or else one GGUF with its shards. Throws not_found.
Selection select_files(const ModelName& name, const Listing& listing);
// Every model that there is.
std::vector<Selection> select_each(const Listing& listing);

inline constexpr std::string_view default_quant = "Q4_K_M";

// "Q4_K_M" for "model-q4_k_m.gguf"; empty if the name does not say.
std::string quant_of(std::string_view file);

}  // namespace qwenrt::hub
