// A LoRA adapter's files: PEFT's, or the GGUF file that llama.cpp converts them to.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "core/formats/checkpoint.h"

namespace qwenrt {

inline constexpr int max_lora_rank = 4096;

// Adds scale * b * a to a matrix. Shapes are as stored, and have not been checked.
struct LoraModule {
    std::optional<StoredTensor> a, b;       // both are there
    std::optional<StoredTensor> bias;       // b's own
    std::optional<StoredTensor> magnitude;  // DoRA's length for each row of the sum
    int rank = 0;
    float scale = 0;
};

// A tensor that takes the place of the model's.
struct Replacement {
    StoredTensor tensor;
    bool is_shared = false;  // by a tied embedding and head, whichever it names
};

struct Adapter {
    Location location;
    std::string architecture;                         // which only GGUF states
    std::map<std::string, LoraModule> modules;        // by the stem of a weight's name, in the adapter's format
    std::map<std::string, Replacement> replacements;  // by the whole name

    [[nodiscard]] Format format() const { return location.format; }
};

// Whether the location's folder has either of PEFT's files.
bool is_peft_folder(const Location& location);

// Reads headers only. `scale` multiplies each module's. Throws unsupported for a kind of adapter that cannot be merged.
Adapter open_adapter(const std::filesystem::path& path, float scale);

}  // namespace qwenrt
