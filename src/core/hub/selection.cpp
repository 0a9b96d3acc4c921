#include "core/hub/selection.h"

#include <algorithm>
#include <array>
#include <map>

#include "core/base/ascii.h"
#include "core/base/fail.h"
#include "core/formats/pooling.h"
#include "core/formats/shard_name.h"

namespace qwenrt::hub {
namespace {

constexpr std::string_view gguf_extension = ".gguf";
constexpr std::string_view separators = "-./";

struct GgufModel {
    std::string stem;       // the path without shard numbers and extension
    std::string file;       // the whole model, or any shard
    ShardName shards = {};  // whose count is 0 for a whole model
};

GgufModel model_of(const std::string& file) {
    const auto name = ShardName::parse(file);
    if (name && name->count > 0) return {name->stem, file, *name};
    return {file.substr(0, file.size() - gguf_extension.size()), file};
}

std::vector<std::string> files_of(const GgufModel& model) {
    if (model.shards.count == 0) return {model.file};
    if (model.shards.count > max_shards) {
        fail(ErrorCode::bad_file, "{} is one of more than the limit of {} shards", model.file, max_shards);
    }
    std::vector<std::string> files;
    for (int index = 0; index < model.shards.count; ++index) files.push_back(model.shards.of_shard(index));
    return files;
}

// Vision projectors, lone MTP blocks and importance matrices are GGUF files too.
bool is_gguf_model(const std::string& file) {
    const std::string name = ascii_lower(file.substr(file.rfind('/') + 1));
    return name.ends_with(gguf_extension) && name.find("mmproj") == std::string::npos && !name.starts_with("mtp-") &&
           (name.find("imatrix") == std::string::npos || !quant_of(name).empty());
}

// Shortest name first. A model that is there both whole and in shards counts once, whole.
std::vector<GgufModel> gguf_models(const Listing& listing) {
    std::map<std::string, GgufModel> by_stem;
    for (const std::string& file : listing) {
        if (!is_gguf_model(file)) continue;
        GgufModel model = model_of(file);
        GgufModel& kept = by_stem[model.stem];
        if (kept.file.empty() || model.shards.count < kept.shards.count) kept = std::move(model);
    }
    std::vector<GgufModel> models;
    for (auto& [stem, model] : by_stem) models.push_back(std::move(model));
    std::ranges::stable_sort(models, {}, [](const GgufModel& model) { return model.stem.size(); });
    return models;
}

// `quant` is a type, the end of a file's name, as in "UD-Q4_K_XL", or a file's whole path.
bool fits(const GgufModel& model, std::string_view quant) {
    std::string wanted = ascii_lower(quant);
    const bool is_file = wanted.ends_with(gguf_extension);
    if (is_file) wanted = model_of(wanted).stem;
    if (ascii_lower(quant_of(model.stem)) == wanted) return true;
    if (is_file) return ascii_lower(model.stem) == wanted;  // or another file in the cache would stand in for it
    const std::string path = "/" + ascii_lower(model.stem);
    return std::ranges::any_of(separators, [&](char separator) { return path.ends_with(separator + wanted); });
}

std::string list_quants(const std::vector<GgufModel>& models) {
    Listing quants;
    for (const GgufModel& model : models) {
        const std::string quant = quant_of(model.stem);
        quants.insert(quant.empty() ? model.stem : quant);
    }
    std::string list;
    for (const std::string& quant : quants) list += (list.empty() ? "" : ", ") + quant;
    return list;
}

// The default if it is there, or else the nearest type that qwenrt runs. At a like distance, the finer one.
std::string nearest_quant(const std::vector<GgufModel>& models) {
    constexpr std::array by_distance{
        "Q4_K_M",  "Q4_K",    "Q4_K_S",  "Q4_K_L", "Q4_K_XL", "Q4_1",    "IQ4_NL", "IQ4_XS", "Q4_0",   "MXFP4_MOE",
        "MXFP4",   "Q5_K_S",  "Q5_K_M",  "Q5_K",   "Q5_K_L",  "Q5_K_XL", "Q5_0",   "Q5_1",   "Q6_K",   "Q6_K_L",
        "Q6_K_XL", "Q3_K_XL", "Q3_K_L",  "Q3_K_M", "Q3_K",    "IQ3_M",   "Q3_K_S", "IQ3_S",  "IQ3_XS", "IQ3_XXS",
        "Q8_0",    "Q8_K_XL", "Q2_K_XL", "Q2_K_L", "Q2_K",    "Q2_K_S",  "IQ2_M",  "BF16",   "F16",    "FP16",
        "F32",     "FP32",    "IQ2_S",   "IQ2_XS", "IQ2_XXS", "IQ1_M",   "IQ1_S"};
    for (const char* quant : by_distance) {
        if (std::ranges::any_of(models, [&](const GgufModel& model) { return fits(model, quant); })) return quant;
    }
    return std::string(default_quant);
}

Selection select_gguf(const ModelName& name, const std::vector<GgufModel>& models) {
    const std::string quant = name.quant.empty() ? nearest_quant(models) : name.quant;
    const bool only_choice = name.quant.empty() && models.size() == 1;
    Selection selection;
    if (name.quant.empty() && !only_choice && quant != default_quant) selection.substitute = quant;
    for (const GgufModel& model : models) {
        if (!only_choice && !fits(model, quant)) continue;
        if (selection.files.empty()) {
            selection.files = files_of(model);
        } else {
            selection.rivals.push_back(model.stem);
        }
    }
    if (selection.files.empty()) {
        fail(ErrorCode::not_found, "{0} has no {1} file; write {0}:QUANT with one of: {2:.2000}", name.repository,
             quant, list_quants(models));
    }
    selection.entry = selection.files.front();
    return selection;
}

Selection select_folder(const Listing& listing) {
    Selection selection{.has_index = !listing.contains("model.safetensors")};
    const auto add = [&](std::initializer_list<std::string_view> files) {
        for (const std::string_view file : files) {
            if (listing.contains(std::string(file))) selection.files.emplace_back(file);
        }
    };
    add({"config.json", "generation_config.json", "tokenizer_config.json", "special_tokens_map.json",
         "chat_template.jinja", tool_template_file, "tokenizer.json", "tokenizer.model", "quantize_config.json",
         modules_file, pooling_file, logit_score_file});
    if (!listing.contains("tokenizer.json")) add({"vocab.json", "merges.txt", "added_tokens.json"});
    add({selection.has_index ? shard_index : "model.safetensors"});
    return selection;
}

bool has_folder(const Listing& listing) {
    return listing.contains("config.json") &&
           (listing.contains("model.safetensors") || listing.contains(std::string(shard_index)));
}

}  // namespace

std::string quant_of(std::string_view file) {
    constexpr std::array starts{"q#", "iq#", "tq#", "f16", "f32", "fp16", "fp32", "bf16", "mxfp#"};
    const std::string name = "/" + ascii_lower(file);
    for (std::size_t at = name.size() - 1; at > 0; --at) {
        if (name[at - 1] != '_' && separators.find(name[at - 1]) == std::string_view::npos) continue;
        const std::string_view rest = std::string_view(name).substr(at);
        if (std::ranges::none_of(starts, [&](const char* start) { return starts_like(rest, start); })) continue;
        std::string quant(rest.substr(0, rest.find_first_of(separators)));
        for (char& c : quant) {
            if (c >= 'a' && c <= 'z') c = static_cast<char>(c - 'a' + 'A');
        }
        return quant;
    }
    return {};
}

std::vector<Selection> select_each(const Listing& listing) {
    std::vector<Selection> selections;
    if (has_folder(listing)) selections.push_back(select_folder(listing));
    for (const GgufModel& model : gguf_models(listing)) {
        Selection& selection = selections.emplace_back(Selection{.files = files_of(model)});
        selection.entry = selection.files.front();
    }
    return selections;
}

Selection select_files(const ModelName& name, const Listing& listing) {
    if (name.quant.empty() && has_folder(listing)) return select_folder(listing);
    if (const auto models = gguf_models(listing); !models.empty()) return select_gguf(name, models);
    if (has_folder(listing)) {
        fail(ErrorCode::not_found,
             "{} has safetensors weights and no GGUF file; leave out ':{}' (--quantize converts while loading)",
             name.repository, name.quant);
    }
    fail(ErrorCode::not_found,
         "{} has neither a GGUF file nor config.json with model.safetensors; choose a repository in one of these "
         "formats",
         name.repository);
}

}  // namespace qwenrt::hub
