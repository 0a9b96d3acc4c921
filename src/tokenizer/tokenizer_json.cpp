#include "tokenizer/tokenizer_json.h"

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "core/base/fail.h"
#include "tokenizer/vocabulary_json.h"

namespace qwenrt {
namespace {

using nlohmann::json;

[[noreturn]] void refuse(const TokenizerParts& parts, std::string_view setting, const json& value) {
    fail(ErrorCode::unsupported,
         "{}: {} {} is not supported; qwenrt implements the tokenizers of Qwen, Hunyuan and Llama",
         parts.vocabulary.source(), setting, value.dump(-1, ' ', true).substr(0, 200));
}

bool is_set(const json& value) { return !value.is_null() && value != false && value != 0 && value != ""; }

// The steps of a component, which may be null, one step, or a Sequence under `list_key`.
void flatten(const json& component, std::string_view list_key, std::vector<const json*>& steps) {
    if (member(component, "type") == "Sequence") {
        for (const json& step : member(component, list_key)) flatten(step, list_key, steps);
    } else if (!component.is_null()) {
        steps.push_back(&component);
    }
}

std::vector<const json*> steps_of(const json& component, std::string_view list_key) {
    std::vector<const json*> steps;
    flatten(component, list_key, steps);
    return steps;
}

void read_model(const json& model, TokenizerParts& parts) {
    const std::string& source = parts.vocabulary.source();
    if (!model.is_object()) fail(ErrorCode::bad_file, "{} has no \"model\": it is not a tokenizer", source);
    if (is_set(member(model, "type")) && model["type"] != "BPE") refuse(parts, "model.type", model["type"]);
    for (const std::string key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
        if (is_set(member(model, key))) refuse(parts, "model." + key, model[key]);
    }
    parts.rules.whole_words = is_set(member(model, "ignore_merges"));
}

// An unknown token matters only to a vocabulary that lacks some byte.
void check_unknown_token(const json& token, const TokenizerParts& parts) {
    if (!is_set(token)) return;
    int bytes = 0;
    for (Token id = 0; id < parts.vocabulary.size(); ++id) {
        if (parts.vocabulary.kind(id) == TokenKind::normal && parts.vocabulary.bytes(id).size() == 1) ++bytes;
    }
    if (bytes < 256) refuse(parts, "model.unk_token", token);
}

void read_normalizer(const json& normalizer, TokenizerParts& parts) {
    for (const json* step : steps_of(normalizer, "normalizers")) {
        if (member(*step, "type") != "NFC") refuse(parts, "the normalizer", *step);
        parts.rules.nfc = true;
    }
}

std::string literal_pattern(const std::string& text) {
    std::string pattern;
    for (const char byte : text) {
        if (std::string_view(R"(\^$.|?*+()[]{})").find(byte) != std::string_view::npos) pattern += '\\';
        pattern += byte;
    }
    return pattern;
}

std::string pattern_of(const json& step, const TokenizerParts& parts) {
    const json& type = member(step, "type");
    if (type == "Digits") return std::string(digit_pattern) + (is_set(member(step, "individual_digits")) ? "" : "+");
    if (type == "Split" && member(step, "behavior") == "Isolated" && !is_set(member(step, "invert"))) {
        const json& pattern = member(step, "pattern");
        if (member(pattern, "Regex").is_string()) return pattern["Regex"];
        const json& regex = member(pattern, "Regex");  // an object from the file's version 2.0 on
        if (member(regex, "syntax") == "oniguruma" && member(regex, "pattern").is_string()) return regex["pattern"];
        if (member(pattern, "String").is_string()) return literal_pattern(pattern["String"]);
    }
    refuse(parts, "the pre_tokenizer", step);
}

// From the file's version 2.0 on, the model maps bytes itself and no ByteLevel step is needed.
void read_pre_tokenizer(const json& pre_tokenizer, bool model_maps_bytes, TokenizerParts& parts) {
    std::vector<const json*> steps = steps_of(pre_tokenizer, "pretokenizers");
    if (model_maps_bytes) {
        for (const json* step : steps) parts.rules.patterns.push_back(pattern_of(*step, parts));
        return;
    }
    if (steps.empty() || member(*steps.back(), "type") != "ByteLevel") {
        refuse(parts, "the pre_tokenizer, which does not end in ByteLevel,", pre_tokenizer);
    }
    const json& byte_level = *steps.back();
    steps.pop_back();
    if (is_set(member(byte_level, "add_prefix_space"))) refuse(parts, "pre_tokenizer.add_prefix_space", true);
    for (const json* step : steps) parts.rules.patterns.push_back(pattern_of(*step, parts));
    if (member(byte_level, "use_regex") != false) parts.rules.patterns.emplace_back(gpt2_pattern);
}

// Older conversions from sentencepiece add the space in the normalizer, and newer ones in the pre-tokenizer.
void read_space_prefix(const json& file, PieceRules& rules, const TokenizerParts& parts) {
    const json mark = "\u2581";
    rules.prefix = SpacePrefix::never;
    for (const json* step : steps_of(member(file, "normalizer"), "normalizers")) {
        if (member(*step, "prepend") == mark) {
            rules.prefix = SpacePrefix::always;
        } else if (member(member(*step, "pattern"), "String") != " " || member(*step, "content") != mark) {
            refuse(parts, "the normalizer", *step);
        }
    }
    for (const json* step : steps_of(member(file, "pre_tokenizer"), "pretokenizers")) {
        if (member(*step, "replacement") != mark || member(*step, "split") != false) {
            refuse(parts, "the pre_tokenizer", *step);
        }
        const json& scheme = member(*step, "prepend_scheme");
        if (scheme == "never" || rules.prefix != SpacePrefix::never) continue;
        rules.prefix = scheme == "first" ? SpacePrefix::first : SpacePrefix::always;
        rules.prefixes_spaces = false;
    }
}

Token processors_token(const json& step, const json& piece, const TokenizerParts& parts) {
    const json& name = member(member(piece, "SpecialToken"), "id");
    if (!name.is_string()) refuse(parts, "the post_processor", piece);
    const json& ids = member(member(member(step, "special_tokens"), name.get<std::string>()), "ids");
    if (!ids.is_array() || ids.size() != 1 || !ids[0].is_number_integer() ||
        !parts.vocabulary.contains(ids[0].get<std::int64_t>())) {
        refuse(parts, "the post_processor's token", ids);
    }
    return ids[0].get<Token>();
}

// The one form that is supported: the text, perhaps after a BOS and before an EOS.
void read_template_processing(const json& step, TokenizerParts& parts) {
    const json& single = member(step, "single");
    const auto is_text = [&](std::size_t at) { return at < single.size() && single[at].contains("Sequence"); };
    const std::size_t text = single.is_array() && is_text(0) ? 0 : 1;
    if (!single.is_array() || !is_text(text) || single.size() > text + 2) refuse(parts, "the post_processor", single);
    if (text == 1) parts.added_bos = processors_token(step, single.front(), parts);
    if (single.size() == text + 2) parts.added_eos = processors_token(step, single.back(), parts);
}

void read_post_processor(const json& post_processor, TokenizerParts& parts) {
    for (const json* step : steps_of(post_processor, "processors")) {
        if (member(*step, "type") == "TemplateProcessing") {
            read_template_processing(*step, parts);
        } else if (member(*step, "type") != "ByteLevel") {  // which only moves offsets
            refuse(parts, "the post_processor", *step);
        }
    }
}

}  // namespace

bool operator==(const json& value, const char* text) {
    return value.is_string() && value.get_ref<const std::string&>() == text;
}

void read_added_token(std::int64_t id, const json& entry, TokenizerParts& parts) {
    const json& content = member(entry, "content");
    if (!content.is_string()) {
        fail(ErrorCode::bad_file, "{}: added token {} has no \"content\"", parts.vocabulary.source(), id);
    }
    for (const std::string key : {"lstrip", "rstrip", "single_word"}) {
        if (is_set(member(entry, key))) refuse(parts, key + " on the added token", content);
    }
    parts.vocabulary.set_added(id, content.get<std::string>(), is_set(member(entry, "special")));
    if (is_set(member(entry, "normalized")) && !parts.pieces) parts.matched_after_nfc.push_back(static_cast<Token>(id));
}

// "truncation" and "padding" are left over from training: transformers sets both anew for each call.
TokenizerParts read_tokenizer_json(const std::filesystem::path& path) {
    TokenizerParts parts{.vocabulary = Vocabulary(path.string())};
    const JsonTree file = stream_tokenizer_json(path, parts);
    read_model(member(file, "model"), parts);
    if (is_set(member(file, "piece_normalizer"))) refuse(parts, "the piece_normalizer", file["piece_normalizer"]);
    if (is_set(member(file["model"], "byte_fallback"))) {
        const std::filesystem::path original = path.parent_path() / "tokenizer.model";
        if (!std::filesystem::exists(original)) {
            fail(ErrorCode::not_found, "{} was converted from sentencepiece; put the model's tokenizer.model beside it",
                 path.string());
        }
        TokenizerParts pieces = read_tokenizer_model(original);
        if (pieces.pieces) read_space_prefix(file, *pieces.pieces, parts);
        parts = std::move(pieces);
    } else {
        read_normalizer(member(file, "normalizer"), parts);
        read_pre_tokenizer(member(file, "pre_tokenizer"), is_set(member(file["model"], "byte_level")), parts);
        check_unknown_token(member(file["model"], "unk_token"), parts);
    }
    for (const json& entry : member(file, "added_tokens")) {
        const json& id = member(entry, "id");
        if (!id.is_number_integer()) fail(ErrorCode::bad_file, "{}: an added token has no \"id\"", path.string());
        read_added_token(id.get<std::int64_t>(), entry, parts);
    }
    read_post_processor(member(file, "post_processor"), parts);
    return parts;
}

}  // namespace qwenrt
