// One view of a model's files, whichever format they have.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "core/formats/ollama.h"
#include "core/formats/settings.h"
#include "core/formats/stored_tensor.h"

namespace qwenrt {

enum class Format { gguf, safetensors };

// What a user's path stands for. Links are not resolved: in the Hugging Face cache, only they have siblings.
struct Location {
    Format format = Format::gguf;
    std::filesystem::path folder;
    std::filesystem::path file;  // empty where a safetensors model was given by its folder
    std::optional<OllamaModel> ollama;
};

inline constexpr std::string_view tool_template_file = "additional_chat_templates/tool_use.jinja";

Location locate_model(const std::filesystem::path& path);

// A model that was saved without its head has no "model." before its names. One with a vision model has more.
std::string whole_model_name(const std::string& name);

struct Checkpoint {
    Location location;
    Settings settings;                                         // GGUF's metadata, or config.json
    std::map<std::string, StoredTensor, std::less<>> tensors;  // by the names of a whole language model

    // The file or folder, for messages.
    [[nodiscard]] std::string name() const {
        return (location.file.empty() ? location.folder : location.file).string();
    }
};

// Reads headers only.
Checkpoint open_checkpoint(const std::filesystem::path& path);

// Fails if a weight is all zeros. Of a sound one it reads only the first bytes. A hybrid's folder stores its norms less
// 1, so those start out as zeros.
void refuse_blank_weights(const Checkpoint& checkpoint, bool is_hybrid);

// Throws bad_file if there is none.
const StoredTensor& find_tensor(const Checkpoint& checkpoint, const std::string& name);

}  // namespace qwenrt
