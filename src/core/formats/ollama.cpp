#include "core/formats/ollama.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <vector>

#include "core/base/ascii.h"
#include "core/base/boundary.h"
#include "core/base/fail.h"
#include "core/base/platform/folder.h"
#include "core/formats/settings.h"
#include "core/formats/text_file.h"
#include "qwenrt/model.h"

namespace qwenrt {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> stores() {
    if (const char* chosen = std::getenv("OLLAMA_MODELS"); chosen != nullptr && *chosen != 0) return {chosen};
    const fs::path services = "/usr/share/ollama/.ollama/models";
    const char* home = std::getenv("HOME");
    if (home == nullptr) return {services};
    return {fs::path(home) / ".ollama/models", services};
}

// As `ollama list` shows it, in lower case.
std::string short_name(std::string_view given) {
    std::string name = ascii_lower(given);
    for (const std::string_view implied : {"registry.ollama.ai/", "library/"}) {
        if (name.starts_with(implied)) name.erase(0, implied.size());
    }
    const bool has_tag = name.find(':', name.rfind('/') + 1) != std::string::npos;
    return has_tag ? name : name + ":latest";
}

// The store is listed, so no name that a user gives becomes a path. A manifest is HOST/NAMESPACE/MODEL/TAG.
// `on_fault` is called in the handler, with a folder that cannot be listed.
std::map<std::string, fs::path> manifests_in(const fs::path& store, const auto& on_fault) {
    const fs::path folder = store / "manifests";
    std::vector<fs::path> level{folder};
    for (int depth = 0; depth < 4; ++depth) {
        for (const fs::path& path : std::exchange(level, {})) {
            try {
                if (fs::is_directory(path)) std::ranges::move(list_folder(path), std::back_inserter(level));
            } catch (const fs::filesystem_error&) {
                on_fault(path);
            }
        }
    }
    std::map<std::string, fs::path> manifests;
    for (const fs::path& path : level) {
        const fs::path name = path.lexically_relative(folder);
        manifests[short_name(name.parent_path().generic_string() + ":" + name.filename().string())] = path;
    }
    return manifests;
}

fs::path blob_path(const fs::path& store, const std::string& digest, const fs::path& manifest) {
    const std::string_view kind = "sha256:";
    if (!digest.starts_with(kind) || digest.find_first_not_of("0123456789abcdef", kind.size()) != std::string::npos) {
        fail(ErrorCode::bad_file, "{}: {} is not a SHA-256 digest", manifest.string(), excerpt(digest));
    }
    return store / "blobs" / ("sha256-" + digest.substr(kind.size()));
}

OllamaModel read_manifest(const fs::path& store, const std::string& name, const fs::path& manifest) {
    OllamaModel model{name};
    const JsonTree json = read_json_file(manifest);
    for (const nlohmann::json& layer : json.at("layers")) {
        const std::string type = layer.at("mediaType");
        const auto is = [&](std::string_view kind) {
            return type == fmt::format("application/vnd.ollama.image.{}", kind);
        };
        if (is("adapter") || is("messages")) {
            fail(ErrorCode::unsupported,
                 "Ollama's {} has a layer of type {}, which qwenrt cannot apply; use the model that it was made from",
                 name, type);
        }
        if (is("model")) model.weights = blob_path(store, layer.at("digest"), manifest);
        if (is("system")) model.system = blob_path(store, layer.at("digest"), manifest);
        if (is("template")) model.go_template = blob_path(store, layer.at("digest"), manifest);
        if (is("params")) model.parameters = blob_path(store, layer.at("digest"), manifest);
    }
    model.manifest = manifest;
    if (model.weights.empty()) fail(ErrorCode::unsupported, "Ollama's {} has no GGUF file on this machine", name);
    if (!fs::exists(model.weights)) {
        fail(ErrorCode::not_found, "{} is missing; run: ollama pull {}", model.weights.string(), name);
    }
    return model;
}

LocalModel describe_manifest(const fs::path& store, const std::string& name, const fs::path& manifest) {
    LocalModel model{.name = std::string(ollama_prefix) + name};
    model.path = model.name;
    try {
        model.bytes = fs::file_size(read_manifest(store, name, manifest).weights);
    } catch (const std::exception&) {
        model.problem = current_error({"read", &manifest}).what();
    }
    return model;
}

}  // namespace

std::vector<LocalModel> list_ollama_models() {
    return at_boundary({"list Ollama's models"}, [] {
        std::vector<LocalModel> models;
        std::set<std::string> names;  // the first store hides the second's
        const auto add_fault = [&](const fs::path& folder) {
            models.push_back({.path = folder, .problem = current_error({"read Ollama's store"}).what()});
        };
        for (const fs::path& store : stores()) {
            for (const auto& [name, manifest] : manifests_in(store, add_fault)) {
                if (names.insert(name).second) models.push_back(describe_manifest(store, name, manifest));
            }
        }
        std::ranges::sort(models, {}, &LocalModel::name);
        return models;
    });
}

OllamaModel find_ollama_model(std::string_view name) {
    const std::string wanted = short_name(name);
    std::string places;
    std::string others;
    for (const fs::path& store : stores()) {
        const std::map<std::string, fs::path> manifests = manifests_in(store, [](const fs::path&) { throw; });
        if (const auto found = manifests.find(wanted); found != manifests.end()) {
            return read_manifest(store, wanted, found->second);
        }
        places += (places.empty() ? "" : " or ") + store.string();
        for (const auto& [other, path] : manifests) others += (others.empty() ? "" : ", ") + other;
    }
    fail(ErrorCode::not_found, "there is no Ollama model {} in {}; {}", excerpt(wanted), places,
         others.empty() ? "pull it, or set OLLAMA_MODELS to your store" : "pull it, or use one of " + others);
}

}  // namespace qwenrt
