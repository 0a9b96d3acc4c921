#include "core/formats/adapter.h"

#include <algorithm>
#include <array>

#include "core/base/fail.h"
#include "core/formats/gguf.h"
#include "core/formats/peft_config.h"
#include "core/formats/safetensors.h"

namespace qwenrt {
namespace {

constexpr std::string_view peft_config_file = "adapter_config.json";
constexpr std::string_view peft_weights_file = "adapter_model.safetensors";

// What the end of a tensor's name says about it.
struct LoraSuffix {
    std::string_view text;
    std::optional<StoredTensor> LoraModule::*part;
};

constexpr auto gguf_suffixes =
    std::to_array<LoraSuffix>({{".weight.lora_a", &LoraModule::a}, {".weight.lora_b", &LoraModule::b}});
constexpr auto peft_suffixes = std::to_array<LoraSuffix>({{".lora_A.weight", &LoraModule::a},
                                                          {".lora_B.weight", &LoraModule::b},
                                                          {".lora_embedding_A", &LoraModule::a},
                                                          {".lora_embedding_B", &LoraModule::b},
                                                          {".lora_B.bias", &LoraModule::bias},
                                                          {".lora_magnitude_vector", &LoraModule::magnitude}});

// PEFT's name for the layer that a LoRA layer wraps.
constexpr std::string_view wrapped_layer = ".base_layer";

[[noreturn]] void reject_twin(const StoredTensor& tensor) { reject_tensor(tensor, "is stored twice"); }

// Sorts the tensors into modules and replacements, under the names that they have less `prefix`.
Adapter sort_tensors(const std::vector<StoredTensor>& tensors, std::string_view prefix,
                     std::span<const LoraSuffix> suffixes) {
    Adapter adapter;
    for (const StoredTensor& tensor : tensors) {
        if (!tensor.type) {
            fail(ErrorCode::unsupported, "{}: tensor {} has type {}; save the adapter as F32, F16 or BF16",
                 tensor.file->name(), excerpt(tensor.name), excerpt(tensor.type_name));
        }
        const std::string name = tensor.name.substr(tensor.name.starts_with(prefix) ? prefix.size() : 0);
        const auto suffix = std::ranges::find_if(suffixes, [&](const auto& each) { return name.ends_with(each.text); });
        if (suffix == suffixes.end()) {
            if (!adapter.replacements.emplace(name, Replacement{tensor}).second) reject_twin(tensor);
            continue;
        }
        std::optional<StoredTensor>& part =
            adapter.modules[name.substr(0, name.size() - suffix->text.size())].*suffix->part;
        if (part) reject_twin(tensor);
        part = tensor;
    }
    for (const auto& [stem, module] : adapter.modules) {
        for (const auto& part : {module.a, module.b, module.bias, module.magnitude}) {
            if (part && !(module.a && module.b)) reject_tensor(*part, "needs both of LoRA's matrices, A and B");
        }
    }
    return adapter;
}

Adapter read_gguf_adapter(const std::filesystem::path& file) {
    const Gguf gguf = read_gguf(file);
    const Settings& settings = gguf.metadata;
    if (settings.word("general.type") != "adapter")
        settings.reject(ErrorCode::invalid_argument, "general.type", "--lora takes an adapter; give a model to -m");
    if (settings.word("adapter.type") != "lora")
        settings.reject(ErrorCode::unsupported, "adapter.type", "qwenrt merges only LoRA adapters");
    if (constexpr std::string_view key = "adapter.alora.invocation_tokens"; settings.departs_from({key}))
        settings.reject(ErrorCode::unsupported, key, "an adapter that acts on only some tokens cannot be merged");

    Adapter adapter = sort_tensors(gguf.tensors, "", gguf_suffixes);
    adapter.architecture = settings.required_word("general.architecture");
    const double alpha = settings.number("adapter.lora.alpha", -max_lora_alpha, max_lora_alpha).value_or(0);
    for (auto& [stem, module] : adapter.modules) {
        const std::uint64_t rank = module.b->shape.empty() ? 0 : module.b->shape.back();
        if (rank == 0 || rank > max_lora_rank)
            reject_tensor(*module.b, fmt::format("has rank {}, but needs one from 1 to {}", rank, max_lora_rank));
        module.rank = static_cast<int>(rank);
        module.scale = alpha == 0 ? 1 : static_cast<float>(alpha / module.rank);  // as in llama.cpp
    }
    return adapter;
}

// Where PEFT targets a module's parameters, their names are not saved: each gets a layer around the one before.
std::string targeted_name(std::string_view stem, const PeftConfig& config) {
    const bool is_inner = stem.ends_with(wrapped_layer);
    const std::string_view module = stem.substr(0, stem.size() - (is_inner ? wrapped_layer.size() : 0));
    const auto parameter = [&](std::string_view name) { return fmt::format("{}.{}", module, name); };
    if (is_inner) return parameter("gate_up_proj");
    for (const std::string_view name : {"down_proj", "gate_up_proj", "weight"}) {
        if ((name == "weight" || module.ends_with(".experts")) && config.targets_parameter(parameter(name)))
            return parameter(name);
    }
    return std::string(module);
}

Adapter read_peft_adapter(const Location& location) {
    if (!exists(location.folder / peft_config_file)) {
        fail(ErrorCode::not_found, "{} is missing: --lora needs the adapter's whole folder",
             (location.folder / peft_config_file).string());
    }
    const PeftConfig config(location.folder / peft_config_file);
    std::filesystem::path file = location.file.empty() ? location.folder / peft_weights_file : location.file;
    if (!exists(file) && exists(location.folder / "adapter_model.bin")) {
        fail(ErrorCode::unsupported, "{} holds only PyTorch's adapter_model.bin; save the adapter as safetensors",
             location.folder.string());
    }
    Adapter stored = sort_tensors(read_safetensors_file(file), "base_model.model.", peft_suffixes);
    config.check_cost(stored.modules.size());

    Adapter adapter;
    for (auto& [stem, module] : stored.modules) {
        std::string name = targeted_name(stem, config);
        module.rank = config.rank(name);
        module.scale = config.scale(name);
        if (config.uses_dora() != module.magnitude.has_value())
            reject_tensor(*module.a, "must have a lora_magnitude_vector if use_dora is set, and only then");
        if (!name.ends_with(".weight")) name += ".weight";
        name = whole_model_name(name);
        if (!adapter.modules.emplace(name.substr(0, name.rfind('.')), module).second) reject_twin(*module.a);
    }
    for (auto& [stored_name, replacement] : stored.replacements) {
        std::string name = whole_model_name(stored_name);
        // A wrapped layer is the model's own. modules_to_save makes a copy, which is tied to nothing.
        const std::size_t place = name.rfind(wrapped_layer);
        replacement.is_shared = place != std::string::npos;
        if (replacement.is_shared) name.erase(place, wrapped_layer.size());
        if (!adapter.replacements.emplace(name, replacement).second) reject_twin(replacement.tensor);
    }
    return adapter;
}

}  // namespace

bool is_peft_folder(const Location& location) {
    return location.format == Format::safetensors &&
           (exists(location.folder / peft_config_file) || exists(location.folder / peft_weights_file));
}

Adapter open_adapter(const std::filesystem::path& path, float scale) {
    const Location location = locate_model(path);
    Adapter adapter = location.format == Format::gguf ? read_gguf_adapter(location.file) : read_peft_adapter(location);
    if (adapter.modules.empty()) fail(ErrorCode::bad_file, "the adapter {} holds no LoRA matrices", path.string());
    adapter.location = location;
    for (auto& [stem, module] : adapter.modules) module.scale *= scale;
    return adapter;
}

}  // namespace qwenrt
