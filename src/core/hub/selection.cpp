#include "core/hub/selection.h"

#include <algorithm>
#include <array>
#include <map>

#include "core/ascii.h"
#include "core/fail.h"

namespace qwenrt::hub {
namespace {

constexpr std::string_view gguf_extension = ".gguf";
constexpr std::string_view separators = "-./";

bool is_digit(char c) { return c >= '0' && c <= '9'; }

// In `pattern`, # stands for any digit.
bool starts_like(std::string_view text, std::string_view pattern) {
    return std::ranges::equal(text.substr(0, pattern.size()), pattern,
                              [](char c, char wanted) { return wanted == '#' ? is_digit(c) : c == wanted; });
}

struct GgufModel {
    std::string stem;  // the path without shard numbers and extension
    std::vector<std::string> files;
};

GgufModel model_of(const std::string& file) {
    constexpr std::string_view numbers = "-#####-of-#####";
    const std::size_t end = file.size() - gguf_extension.size();
    const std::size_t start = end - std::min(end, numbers.size());
    const int shards = starts_like(file.substr(start), numbers) ? std::stoi(file.substr(end - 5, 5)) : 0;
    if (shards == 0) return {file.substr(0, end), {file}};
    GgufModel model{file.substr(0, start), {}};
    for (int shard = 1; shard <= shards; ++shard) {
        model.files.push_back(fmt::format("{}-{:05}-of-{:05}{}", model.stem, shard, shards, file.substr(end)));
    }
    return model;
}

// Vision projectors and importance matrices are GGUF files too.
bool is_gguf_model(const std::string& file) {
    const std::string name = ascii_lower(file.substr(file.rfind('/') + 1));
    return name.ends_with(gguf_extension) && name.find("mmproj") == std::string::npos &&
           (name.find("imatrix") == std::string::npos || !quant_of(name).empty());
}

// Shortest name first. A model that is there both whole and in shards counts once, whole.
std::vector<GgufModel> gguf_models(const Listing& listing) {
    std::map<std::string, GgufModel> by_stem;
    Listing seen;
    for (const std::string& file : listing) {
        if (!is_gguf_model(file) || seen.contains(file)) continue;
        GgufModel model = model_of(file);
        seen.insert(model.files.begin(), model.files.end());
        GgufModel& kept = by_stem[model.stem];
        if (kept.files.empty() || model.files.size() < kept.files.size()) kept = std::move(model);
    }
    std::vector<GgufModel> models;
    for (auto& [stem, model] : by_stem) models.push_back(std::move(model));
    std::ranges::stable_sort(models, {}, [](const GgufModel& model) { return model.stem.size(); });
    return models;
}

// `quant` is a type, or the end of a file's name, as in "UD-Q4_K_XL".
bool fits(const GgufModel& model, std::string_view quant) {
    std::string wanted = ascii_lower(quant);
    if (wanted.ends_with(gguf_extension)) wanted.resize(wanted.size() - gguf_extension.size());
    if (ascii_lower(quant_of(model.stem)) == wanted) return true;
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

Selection select_gguf(const ModelName& name, const std::vector<GgufModel>& models) {
    const std::string_view quant = name.quant.empty() ? default_quant : name.quant;
    const bool only_choice = name.quant.empty() && models.size() == 1;
    Selection selection;
    for (const GgufModel& model : models) {
        if (!only_choice && !fits(model, quant)) continue;
        if (selection.files.empty()) {
            selection.files = model.files;
        } else {
            selection.rivals.push_back(model.stem);
        }
    }
    if (selection.files.empty()) {
        fail(ErrorCode::not_found, "{0} has no {1} file; write {0}:QUANT with one of: {2}", name.repository, quant,
             list_quants(models));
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
         "chat_template.jinja", "additional_chat_templates/tool_use.jinja", "tokenizer.json", "tokenizer.model",
         "quantize_config.json"});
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
