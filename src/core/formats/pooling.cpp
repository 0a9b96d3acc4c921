#include "core/formats/pooling.h"

#include <algorithm>
#include <limits>

#include "core/base/ascii.h"
#include "core/base/fail.h"
#include "core/formats/text_file.h"

namespace qwenrt {
namespace {

namespace fs = std::filesystem;

PoolingType pooling_by_name(std::string_view name) {
    std::string letters = ascii_lower(name);
    std::erase_if(letters, [](char c) { return c == ' ' || c == '-' || c == '_'; });
    if (letters.find("qwen3reranker") != std::string::npos) return PoolingType::rank;
    return letters.find("qwen3embedding") != std::string::npos ? PoolingType::last : PoolingType::none;
}

// With its repository's, if it lies in the Hugging Face cache.
std::string names_of_folder(const fs::path& given) {
    const fs::path folder = fs::weakly_canonical(given);
    std::string names = folder.filename().string();
    for (const fs::path& part : folder) {
        if (part.native().starts_with("models--")) names += part.native();
    }
    return names;
}

Pooling pooling_that_is_lacking(PoolingType type, std::string_view source, std::string_view what) {
    return {type, fmt::format("{} asks for {}, but qwenrt pools only the last token; use a model such as "
                              "Qwen3-Embedding",
                              source, what)};
}

// Older files have a flag for each mode, and newer ones name them.
Pooling read_pooling_modes(const fs::path& file) {
    const Settings settings = Settings::from_json_file(file);
    std::vector<std::string> modes = settings.text_or_texts("pooling_mode");
    for (const std::string& mode : settings.keys_after("pooling_mode_")) {
        if (settings.flag(fmt::format("pooling_mode_{}", mode)) == true) modes.push_back(mode);
    }
    if (modes.size() > 1) return pooling_that_is_lacking(PoolingType::other, file.string(), "several kinds of pooling");
    const std::string mode = modes.empty() ? "mean" : modes.front();
    if (mode == "lasttoken") return {PoolingType::last};
    PoolingType type = PoolingType::other;
    if (mode == "mean" || mode == "mean_tokens") type = PoolingType::mean;
    if (mode == "cls" || mode == "cls_token") type = PoolingType::first;
    return pooling_that_is_lacking(type, file.string(), fmt::format("{} pooling", excerpt(mode)));
}

Pooling read_logit_score(const fs::path& file) {
    const Settings settings = Settings::from_json_file(file);
    constexpr int any = std::numeric_limits<Token>::max();
    const Token yes = settings.required_integer("true_token_id", 0, any);
    if (const auto no = settings.integer("false_token_id", 0, any)) return {PoolingType::rank, "", {{yes, *no}}};
    return {PoolingType::other,
            fmt::format("{} scores by one token, but qwenrt only by two, as Qwen3-Reranker does", file.string())};
}

// Empty if each module is one that qwenrt has, and has its settings.
std::string objection_to_modules(const fs::path& folder) {
    const fs::path file = folder / modules_file;
    const JsonTree modules = read_json_file(file);
    if (!modules.is_array()) fail(ErrorCode::bad_file, "{} must hold a JSON list", file.string());
    for (const nlohmann::json& module : modules) {
        const nlohmann::json& type = member(module, "type");
        if (!type.is_string()) fail(ErrorCode::bad_file, "{}: a module has no \"type\"", file.string());
        const auto& path = type.get_ref<const std::string&>();
        const std::string name = path.substr(path.rfind('.') + 1);
        if (name == "Transformer" || name == "Normalize") continue;
        if (name != "Pooling" && name != "LogitScore") {
            return fmt::format("{} has a module {}, which qwenrt does not implement", file.string(), excerpt(name));
        }
        const fs::path settings = folder / (name == "Pooling" ? pooling_file : logit_score_file);
        if (!fs::exists(settings)) return fmt::format("{} is missing; download it too", settings.string());
    }
    return "";
}

// Only a reranker with Qwen's labels and prompt gives the right scores.
std::string objection_to_reranker(const Settings& metadata, const std::string& prefix) {
    const std::vector<std::string>& labels = metadata.texts(prefix + "classifier.output_labels");
    const bool has_labels = labels.empty() || labels == std::vector<std::string>{"yes", "no"};
    const std::optional<std::string> prompt = metadata.text(rerank_template_key);
    if (has_labels && (!prompt || (prompt->starts_with(rerank_opening) && prompt->ends_with(rerank_closing))))
        return "";
    return fmt::format("{} has other {} than Qwen3-Reranker, which is the kind that qwenrt runs", metadata.source(),
                       has_labels ? "words in its prompt" : "labels");
}

}  // namespace

std::string rerank_question(const std::optional<std::string>& instruction, std::string_view query) {
    return fmt::format(
        "<Instruct>: {}\n<Query>: {}\n<Document>:",
        instruction.value_or("Given a web search query, retrieve relevant passages that answer the query"), query);
}

Pooling read_gguf_pooling(const Settings& metadata) {
    const std::string prefix = metadata.word("general.architecture").value_or("") + '.';
    // Writers mark "unspecified" with -1, signed or not.
    const double number = metadata.number(prefix + "pooling_type", -1, UINT32_MAX).value_or(0);
    const std::string name =
        metadata.text("general.name").value_or("") + '/' + fs::path(metadata.source()).filename().string();
    const PoolingType type = number <= 0 || number == UINT32_MAX
                                 ? pooling_by_name(name)
                                 : static_cast<PoolingType>(static_cast<int>(std::min(number, 5.0)));
    if (type == PoolingType::rank) return {type, objection_to_reranker(metadata, prefix)};
    if (type == PoolingType::none || type == PoolingType::last) return {type};
    return pooling_that_is_lacking(type, metadata.source(), fmt::format("pooling_type {}", number));
}

Pooling read_folder_pooling(const fs::path& folder) {
    if (fs::exists(folder / modules_file)) {
        std::string objection = objection_to_modules(folder);
        if (!objection.empty()) return {PoolingType::other, std::move(objection)};
    }
    if (fs::exists(folder / logit_score_file)) return read_logit_score(folder / logit_score_file);
    if (fs::exists(folder / pooling_file)) return read_pooling_modes(folder / pooling_file);
    return {pooling_by_name(names_of_folder(folder))};
}

}  // namespace qwenrt
