#include "core/formats/checkpoint.h"

#include <algorithm>

#include "core/base/ascii.h"
#include "core/base/fail.h"
#include "core/base/platform/folder.h"
#include "core/formats/adapter.h"
#include "core/formats/bad_download.h"
#include "core/formats/gguf.h"
#include "core/formats/safetensors.h"

namespace qwenrt {
namespace {

namespace fs = std::filesystem;

bool has_extension(const fs::path& path, std::string_view extension) {
    return ascii_lower(path.extension().string()) == extension;
}

// In order of name. Hidden files are left out: macOS puts a "._" twin beside each file that it copies.
std::vector<fs::path> files_with(const fs::path& folder, std::string_view extension) {
    std::vector<fs::path> files;
    for (const fs::path& path : list_folder(folder)) {
        if (has_extension(path, extension) && !path.filename().string().starts_with('.')) files.push_back(path);
    }
    std::ranges::sort(files);
    return files;
}

[[noreturn]] void fail_ambiguous(const fs::path& folder, const std::vector<fs::path>& files) {
    std::string names;
    for (const fs::path& file : files) names += (names.empty() ? "" : ", ") + file.filename().string();
    fail(ErrorCode::invalid_argument, "{} holds several models; give the path of one: {}", folder.string(), names);
}

// By content, since a file in a cache may have no extension.
Format format_of(const fs::path& path) {
    const File file(path);
    reject_placeholder(file);
    const std::string start = file.read_up_to(0, 16);
    if (start.empty()) fail(ErrorCode::bad_file, "{} is empty (0 bytes); download it again", file.name());
    if (start.starts_with("GGUF")) return Format::gguf;
    if (has_extension(path, ".safetensors") || (start.size() > 8 && start[8] == '{')) return Format::safetensors;
    if (start.starts_with("PK\3\4")) {
        fail(ErrorCode::unsupported, "{} is a zip archive, as PyTorch checkpoints are; use a GGUF or safetensors model",
             file.name());
    }
    fail(ErrorCode::bad_file,
         "{} is neither GGUF nor safetensors: its {} bytes begin with {}; give a .gguf file or a model's folder",
         file.name(), file.size(), excerpt(start));
}

Location locate_in_folder(const fs::path& folder) {
    const std::vector<fs::path> ggufs = files_with(folder, ".gguf");
    if (ggufs.empty() || !files_with(folder, ".safetensors").empty()) return {Format::safetensors, folder};
    if (first_gguf_shard(ggufs.front()) != first_gguf_shard(ggufs.back())) fail_ambiguous(folder, ggufs);
    return {format_of(ggufs.front()), folder, ggufs.front()};
}

// Any other lone file serves where a folder has neither of the standard names.
fs::path lone_safetensors_file(const fs::path& folder) {
    const std::vector<fs::path> files = files_with(folder, ".safetensors");
    if (files.size() > 1) fail_ambiguous(folder, files);
    if (!files.empty()) return files.front();
    if (!files_with(folder, ".bin").empty()) {
        fail(ErrorCode::unsupported, "{} holds only PyTorch .bin weights; use the model's safetensors or GGUF files",
             folder.string());
    }
    fail(ErrorCode::not_found, "{} holds no .safetensors or .gguf file", folder.string());
}

void reject_shards_without_index(const Location& location, const fs::path& index) {
    const auto files = location.file.empty() ? files_with(location.folder, ".safetensors") : std::vector{location.file};
    for (const fs::path& file : files) {
        const std::string name = file.stem().string();
        if (name.find("-of-0") != std::string::npos && !name.ends_with("001-of-00001")) {
            fail(ErrorCode::not_found, "{} is a shard, but {} is missing; download it too", file.string(),
                 index.string());
        }
    }
}

std::vector<fs::path> safetensors_files(const Location& location) {
    const fs::path whole = location.folder / "model.safetensors";
    const fs::path index = location.folder / "model.safetensors.index.json";
    if (location.file.empty() && fs::exists(whole)) return {whole};
    if (!fs::exists(index)) {
        reject_shards_without_index(location, index);
        return {location.file.empty() ? lone_safetensors_file(location.folder) : location.file};
    }
    std::vector<fs::path> shards = read_safetensors_index(index);
    if (!location.file.empty() && std::ranges::count(shards, location.folder / location.file.filename()) == 0) {
        return {location.file};
    }
    require_shards(shards);
    return shards;
}

Checkpoint make_checkpoint(const Location& location, Settings settings, const std::vector<StoredTensor>& tensors) {
    Checkpoint checkpoint{location, std::move(settings)};
    for (const StoredTensor& tensor : tensors) {
        const std::string name = location.format == Format::gguf ? tensor.name : whole_model_name(tensor.name);
        if (!checkpoint.tensors.emplace(name, tensor).second) reject_tensor(tensor, "is stored twice");
    }
    return checkpoint;
}

}  // namespace

std::string whole_model_name(const std::string& name) {
    for (const std::string_view prefix : {"model.language_model.", "language_model."}) {
        if (name.starts_with(prefix)) return name.substr(prefix.size()).insert(0, "model.");
    }
    const bool is_bare = name.starts_with("embed_tokens.") || name.starts_with("layers.") || name.starts_with("norm.");
    return is_bare ? "model." + name : name;
}

Location locate_model(const fs::path& path) {
    if (path.empty()) fail(ErrorCode::invalid_argument, "the model's path is empty");
    if (path.native().starts_with(ollama_prefix)) {
        const OllamaModel model = find_ollama_model(path.native().substr(ollama_prefix.size()));
        return {format_of(model.weights), model.weights.parent_path(), model.weights, model};
    }
    std::error_code left_to_open;
    // libstdc++ corrupts a path that ends in a slash, if an allocation fails while a name is joined to it.
    if (fs::is_directory(path, left_to_open)) return locate_in_folder(path.has_filename() ? path : path.parent_path());
    return {format_of(path), path.has_parent_path() ? path.parent_path() : ".", path};
}

Checkpoint open_checkpoint(const fs::path& path) {
    const Location location = locate_model(path);
    if (location.format == Format::gguf) {
        Gguf gguf = read_gguf(location.file);
        return make_checkpoint(location, std::move(gguf.metadata), gguf.tensors);
    }
    std::vector<StoredTensor> tensors;
    for (const fs::path& file : safetensors_files(location)) {
        append_tensors(read_safetensors_file(file), tensors);
    }
    const fs::path config = location.folder / "config.json";
    if (!fs::exists(config)) {
        if (is_peft_folder(location))
            fail(ErrorCode::unsupported, "{} is an adapter; give it to --lora, and its model to -m", path.string());
        fail(ErrorCode::not_found, "{} is missing: safetensors weights need the model's whole folder", config.string());
    }
    Settings settings = Settings::from_json_file(config);
    settings.hoist("text_config.", {"model_type", "tie_word_embeddings"});
    return make_checkpoint(location, std::move(settings), tensors);
}

void refuse_blank_weights(const Checkpoint& checkpoint, bool is_hybrid) {
    const bool centres_norms = is_hybrid && checkpoint.location.format != Format::gguf;
    // Vectors first: they are short, and a gap of any size holds one.
    for (const bool vectors : {true, false}) {
        for (const auto& [name, tensor] : checkpoint.tensors) {
            if (centres_norms && vectors && !name.ends_with("linear_attn.norm.weight")) continue;
            // Biases, zero points and group indices may well be zeros.
            const bool is_weight = name.ends_with(".weight") || name.ends_with(".qweight") ||
                                   name.ends_with(".scales") || name.ends_with("_proj");
            if (!is_weight || vectors != (tensor.shape.size() == 1) || !is_blank(tensor)) continue;
            fail(ErrorCode::bad_file, "{}: tensor {} is all zeros, as in an unfinished download; download it again",
                 tensor.file->name(), excerpt(tensor.name));
        }
    }
}

const StoredTensor& find_tensor(const Checkpoint& checkpoint, const std::string& name) {
    const auto found = checkpoint.tensors.find(name);
    if (found == checkpoint.tensors.end()) {
        fail(ErrorCode::bad_file, "{} lacks the tensor \"{}\": its {} tensors are not a whole language model",
             checkpoint.name(), name, checkpoint.tensors.size());
    }
    return found->second;
}

}  // namespace qwenrt
