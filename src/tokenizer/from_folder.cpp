// A model's text side from a Hugging Face folder.
#include <array>
#include <charconv>
#include <memory>

#include "core/base/fail.h"
#include "core/formats/pooling.h"
#include "core/formats/settings.h"
#include "core/formats/text_file.h"
#include "tokenizer/chat_template_impl.h"
#include "tokenizer/text_model.h"
#include "tokenizer/tokenizer_json.h"
#include "tokenizer/vocabulary_json.h"

namespace qwenrt {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr std::array special_token_names = {"bos_token", "eos_token", "unk_token", "pad_token"};

// A broken link counts, so that reading it reports the fault.
bool is_present(const fs::path& path) {
    std::error_code error;
    return fs::exists(fs::symlink_status(path, error));
}

JsonTree read_if_present(const fs::path& path, std::size_t most_values = max_setting_values) {
    return is_present(path) ? read_json_file(path, most_values) : JsonTree();
}

// The files beside the vocabulary. Each is null when absent.
struct SideFiles {
    fs::path folder;
    JsonTree tokenizer = read_if_present(folder / "tokenizer_config.json", max_json_values);
    JsonTree special_tokens = read_if_present(folder / "special_tokens_map.json");
    JsonTree generation = read_if_present(folder / "generation_config.json");
    JsonTree model = read_if_present(folder / "config.json");
};

// A token such as "bos_token" is given as a string, or as an object with "content".
std::optional<std::string> token_text(const json& entry) {
    const json& text = entry.is_object() ? member(entry, "content") : entry;
    if (!text.is_string()) return std::nullopt;
    return text.get<std::string>();
}

std::optional<std::string> special_token(const SideFiles& settings, std::string_view name) {
    return token_text(member(settings.tokenizer.contains(name) ? settings.tokenizer : settings.special_tokens, name));
}

// vocab.json does not say how to split text: the tokenizer's class does.
SplitRules rules_of_class(const SideFiles& settings) {
    const json& declared = member(settings.tokenizer, "tokenizer_class");
    const json& name = declared.is_null() ? member(settings.model, "model_type") : declared;
    const bool is_qwen = name == "Qwen2Tokenizer" || name == "Qwen2TokenizerFast" || name == "qwen2";
    const bool is_gpt2 = name == "GPT2Tokenizer" || name == "GPT2TokenizerFast";
    // Qwen3.5's folders may name Qwen2's class, whose pattern they do not have.
    const bool is_qwen35 =
        name == "Qwen3_5Tokenizer" || (is_qwen && member(settings.model, "model_type").dump().starts_with("\"qwen3_5"));
    const auto rules = named_split_rules(is_qwen35 ? "qwen35" : is_qwen ? "qwen2" : is_gpt2 ? "gpt-2" : "");
    if (!rules || member(settings.tokenizer, "add_prefix_space") == true) {
        fail(ErrorCode::unsupported,
             "{}: vocab.json is supported for Qwen2Tokenizer, Qwen3_5Tokenizer and GPT2Tokenizer without "
             "add_prefix_space, and tokenizer_class is {:.100}; add the model's tokenizer.json",
             settings.folder.string(), declared.dump());
    }
    return *rules;
}

void read_added_tokens_file(const SideFiles& settings, Vocabulary& vocabulary) {
    const fs::path path = settings.folder / "added_tokens.json";
    const JsonTree added = read_if_present(path);
    for (const auto& [text, id] : added.items()) {
        if (!id.is_number_integer())
            fail(ErrorCode::bad_file, "{}: token {} has no valid id", path.string(), excerpt(text));
        vocabulary.set_added(id.get<std::int64_t>(), text, false);
    }
}

TokenizerParts read_vocab_and_merges(const SideFiles& settings) {
    const fs::path path = settings.folder / "vocab.json";
    TokenizerParts parts{.vocabulary = Vocabulary(path.string()), .rules = rules_of_class(settings)};
    stream_vocab_json(path, parts);
    parts.merges = read_text_file(settings.folder / "merges.txt");
    if (parts.merges.starts_with("#version")) parts.merges.erase(0, parts.merges.find('\n'));
    read_added_tokens_file(settings, parts.vocabulary);
    return parts;
}

TokenizerParts read_sentencepiece(const SideFiles& settings) {
    TokenizerParts parts = read_tokenizer_model(settings.folder / "tokenizer.model");
    read_added_tokens_file(settings, parts.vocabulary);
    if (parts.pieces && parts.pieces->prefix != SpacePrefix::never) {
        if (member(settings.tokenizer, "legacy") == false) parts.pieces->prefix = SpacePrefix::first;
        if (member(settings.tokenizer, "add_prefix_space") == false) parts.pieces->prefix = SpacePrefix::never;
    }
    return parts;
}

TokenizerParts read_vocabulary(const SideFiles& settings) {
    const fs::path& folder = settings.folder;
    if (is_present(folder / "tokenizer.json")) return read_tokenizer_json(folder / "tokenizer.json");
    if (is_present(folder / "vocab.json")) return read_vocab_and_merges(settings);
    if (is_present(folder / "tokenizer.model")) return read_sentencepiece(settings);
    fail(ErrorCode::not_found,
         "{} has no tokenizer: copy the model's tokenizer.json, tokenizer.model, or vocab.json and merges.txt there",
         folder.string());
}

// Repeats tokenizer.json's added tokens as a rule, but some models have more here.
void read_added_tokens_decoder(const SideFiles& settings, TokenizerParts& parts) {
    for (const auto& [key, entry] : member(settings.tokenizer, "added_tokens_decoder").items()) {
        std::int64_t id = 0;
        const char* end = key.data() + key.size();
        const auto parsed = std::from_chars(key.data(), end, id);
        if (parsed.ec != std::errc() || parsed.ptr != end) {
            fail(ErrorCode::bad_file, "{}: {} in added_tokens_decoder is not a token id",
                 (settings.folder / "tokenizer_config.json").string(), excerpt(key));
        }
        read_added_token(id, entry, parts);
    }
}

// A token that the settings name is special, even if it sits among the normal ones in vocab.json. Only one in angle
// brackets, though: some fine-tunes pad with "!", which users must still be able to type.
void mark_special_tokens(const SideFiles& settings, Vocabulary& vocabulary) {
    const auto mark = [&](const std::optional<std::string>& text) {
        if (!text || text->size() < 3 || !text->starts_with('<') || !text->ends_with('>')) return;
        if (const auto token = vocabulary.find(*text)) vocabulary.set_added(*token, *text, true);
    };
    for (const std::string_view name : special_token_names) mark(special_token(settings, name));
    for (const char* list : {"additional_special_tokens", "extra_special_tokens"}) {
        for (const json& entry : member(settings.tokenizer, list)) mark(token_text(entry));
    }
}

// The "bos" or "eos" token, if the settings want it added to a text. The ids in config.json are not asked: R1's BOS is
// wrong, and Qwen's is never added.
std::optional<Token> token_to_add(const SideFiles& settings, const Vocabulary& vocabulary, const std::string& name,
                                  bool by_default) {
    const auto text = special_token(settings, name + "_token");
    const json& wanted = member(settings.tokenizer, "add_" + name + "_token");
    if (!text || (wanted.is_null() ? !by_default : wanted != true)) return std::nullopt;
    if (const auto token = vocabulary.find(*text)) return token;
    fail(ErrorCode::bad_file, "{}: {}_token {} is not in the vocabulary", settings.folder.string(), name,
         excerpt(*text));
}

void read_bos_and_eos(const SideFiles& settings, TokenizerParts& parts) {
    // LlamaTokenizer adds a BOS by default, which tokenizer.json would have said itself.
    const bool is_llama = parts.pieces && !is_present(settings.folder / "tokenizer.json");
    if (!parts.added_bos) parts.added_bos = token_to_add(settings, parts.vocabulary, "bos", is_llama);
    if (!parts.added_eos) parts.added_eos = token_to_add(settings, parts.vocabulary, "eos", false);
}

void read_end_tokens(const SideFiles& settings, TokenizerParts& parts) {
    for (const json* file : {&settings.tokenizer, &settings.special_tokens}) {
        const auto text = token_text(member(*file, "eos_token"));
        if (const auto token = text ? parts.vocabulary.find(*text) : std::nullopt) parts.end_tokens.push_back(*token);
    }
    for (const json* file : {&settings.generation, &settings.model}) {
        for (const json& id : member(*file, "eos_token_id")) {  // a lone number iterates as a list of one
            if (!id.is_number_integer()) {
                fail(ErrorCode::bad_file, "{}: eos_token_id {:.100} is not a token id", settings.folder.string(),
                     id.dump());
            }
            // An id outside the vocabulary is never generated.
            if (parts.vocabulary.contains(id.get<std::int64_t>())) parts.end_tokens.push_back(id.get<Token>());
        }
    }
}

std::optional<std::string> read_template(const SideFiles& settings, const std::string& name, const fs::path& file) {
    if (is_present(settings.folder / file)) return read_text_file(settings.folder / file);
    if (is_present(settings.folder / "chat_template.jinja")) return std::nullopt;  // files replace the whole setting
    const json& setting = member(settings.tokenizer, "chat_template");
    if (setting.is_string() && name == "default") return setting.get<std::string>();
    for (const json& variant : setting) {
        const json& text = member(variant, "template");
        if (member(variant, "name") == name && text.is_string()) return text.get<std::string>();
    }
    return std::nullopt;
}

ChatTemplate read_chat_template(const SideFiles& settings, const Tokenizer& tokenizer, bool with_template) {
    ChatTemplate::Impl chat{
        .tokenizer = tokenizer,
        .source = settings.folder.string(),
        .text = with_template ? read_template(settings, "default", "chat_template.jinja") : std::nullopt,
        .text_with_tools = with_template ? read_template(settings, "tool_use", tool_template_file) : std::nullopt,
        .purpose = read_folder_pooling(settings.folder).purpose(),
    };
    for (const char* name : special_token_names) {
        if (const auto text = special_token(settings, name)) chat.special_tokens[name] = *text;
    }
    return ChatTemplate(std::make_shared<const ChatTemplate::Impl>(std::move(chat)));
}

}  // namespace

TextModel load_text_model(const fs::path& folder, bool with_template) {
    const SideFiles settings{folder};
    TokenizerParts parts = read_vocabulary(settings);
    read_added_tokens_decoder(settings, parts);
    parts.vocabulary.finish();
    mark_special_tokens(settings, parts.vocabulary);
    read_bos_and_eos(settings, parts);
    read_end_tokens(settings, parts);
    const Tokenizer tokenizer(std::make_shared<const Tokenizer::Impl>(std::move(parts)));
    return {tokenizer, read_chat_template(settings, tokenizer, with_template)};
}

}  // namespace qwenrt
