// A model's text side from GGUF metadata.
#include <algorithm>
#include <memory>

#include "core/base/fail.h"
#include "core/formats/settings.h"
#include "tokenizer/chat_template_impl.h"
#include "tokenizer/text_model.h"
#include "tokenizer/tokenizer_impl.h"

namespace qwenrt {
namespace {

bool is_sentencepiece(const GgufVocabulary& file) { return file.model == "llama"; }

SplitRules split_rules(const GgufVocabulary& file) {
    if (is_sentencepiece(file)) return {};
    if (file.model != "gpt2") {
        fail(ErrorCode::unsupported,
             "{}: tokenizer.ggml.model is {}; supported are byte-level BPE ('gpt2') and sentencepiece ('llama')",
             file.source, excerpt(file.model));
    }
    if (auto rules = named_split_rules(file.pre)) return *rules;
    fail(ErrorCode::unsupported,
         "{}: tokenizer.ggml.pre is {}; supported are qwen2, qwen35, deepseek-r1-qwen, hunyuan, hunyuan-dense, "
         "llama-bpe, smollm and gpt-2. Use a newer conversion of the model, or its Hugging Face folder",
         file.source, file.pre.empty() ? "missing" : excerpt(file.pre));
}

PieceType token_type(const GgufVocabulary& file, std::size_t id) {
    const std::string& text = file.tokens[id];
    // Some converters mark the spare rows as user-defined.
    if (text.starts_with("[PAD") && text == fmt::format("[PAD{}]", id)) return PieceType::unused;
    if (file.token_types.empty()) return has_control_shape(text) ? PieceType::control : PieceType::normal;
    const int type = file.token_types[id];
    if (type < 1 || type > 6) fail(ErrorCode::bad_file, "{}: token {} has the unknown type {}", file.source, id, type);
    return static_cast<PieceType>(type);
}

Vocabulary read_vocabulary(const GgufVocabulary& file) {
    if ((is_sentencepiece(file) || !file.token_types.empty()) && file.token_types.size() != file.tokens.size()) {
        fail(ErrorCode::bad_file, "{}: tokenizer.ggml.token_type has {} entries for {} tokens", file.source,
             file.token_types.size(), file.tokens.size());
    }
    Vocabulary vocabulary(file.source);
    for (std::size_t i = 0; i < file.tokens.size(); ++i) {
        const auto id = static_cast<Token>(i);
        const PieceType type = token_type(file, i);
        if (is_sentencepiece(file)) {
            set_piece(vocabulary, id, file.tokens[i], type);
        } else if (type == PieceType::normal || type == PieceType::byte) {
            vocabulary.set_normal(id, file.tokens[i]);
        } else if (type != PieceType::unused) {
            vocabulary.set_added(id, file.tokens[i], type != PieceType::user_defined);
        }
    }
    vocabulary.finish();
    return vocabulary;
}

std::string merge_lines(const GgufVocabulary& file) {
    std::string lines;
    for (const std::string& merge : file.merges) lines.append(merge).push_back('\n');
    return lines;
}

PieceRules piece_rules(const GgufVocabulary& file) {
    if (file.scores.size() != file.tokens.size()) {
        fail(ErrorCode::bad_file, "{}: tokenizer.ggml.scores has {} entries for {} tokens", file.source,
             file.scores.size(), file.tokens.size());
    }
    if (file.remove_extra_whitespaces == true) {
        fail(ErrorCode::unsupported, "{}: tokenizer.ggml.remove_extra_whitespaces is not supported", file.source);
    }
    PieceRules rules{.scores = file.scores,
                     .prefix = file.add_space_prefix == false ? SpacePrefix::never : SpacePrefix::always};
    const auto unknown = std::ranges::find(file.token_types, static_cast<int>(PieceType::unknown));
    if (unknown != file.token_types.end()) rules.unknown = static_cast<Token>(unknown - file.token_types.begin());
    return rules;
}

Token checked_id(const Vocabulary& vocabulary, Token token, std::string_view name) {
    if (!vocabulary.contains(token)) {
        fail(ErrorCode::bad_file, "{}: tokenizer.ggml.{}_token_id is {}, but there are {} tokens", vocabulary.source(),
             name, token, vocabulary.size());
    }
    return token;
}

std::optional<Token> bos_token(const GgufVocabulary& file, const Vocabulary& vocabulary) {
    // R1's config.json gives the EOS id as BOS, and a converter may have believed it.
    if (!file.bos || file.bos == file.eos) {
        if (const auto token = vocabulary.find("<｜begin▁of▁sentence｜>")) return token;
    }
    if (!file.bos) return std::nullopt;
    return checked_id(vocabulary, *file.bos, "bos");
}

std::optional<Token> eos_token(const GgufVocabulary& file, const Vocabulary& vocabulary) {
    if (!file.eos) return std::nullopt;
    // Tencent's files of Hunyuan 7B give the id of "$", which would end a translation at its first price.
    const bool is_text = vocabulary.kind(checked_id(vocabulary, *file.eos, "eos")) == TokenKind::normal;
    return is_text ? vocabulary.find("<|eos|>").value_or(*file.eos) : *file.eos;
}

}  // namespace

TextModel load_text_model(const GgufVocabulary& vocabulary) {
    SplitRules rules = split_rules(vocabulary);
    TokenizerParts parts{.vocabulary = read_vocabulary(vocabulary), .rules = std::move(rules)};
    if (is_sentencepiece(vocabulary)) {
        parts.pieces = piece_rules(vocabulary);
    } else {
        parts.merges = merge_lines(vocabulary);
    }

    const std::optional<Token> eos = eos_token(vocabulary, parts.vocabulary);
    if (eos) parts.end_tokens.push_back(*eos);
    if (vocabulary.eot) parts.end_tokens.push_back(checked_id(parts.vocabulary, *vocabulary.eot, "eot"));
    if (vocabulary.eom) parts.end_tokens.push_back(checked_id(parts.vocabulary, *vocabulary.eom, "eom"));
    const std::optional<Token> bos = bos_token(vocabulary, parts.vocabulary);
    if (vocabulary.add_bos.value_or(is_sentencepiece(vocabulary) || vocabulary.pre.starts_with("llama")))
        parts.added_bos = bos;
    if (vocabulary.add_eos == true) parts.added_eos = eos;

    const Tokenizer tokenizer(std::make_shared<const Tokenizer::Impl>(std::move(parts)));
    ChatTemplate::Impl chat{.tokenizer = tokenizer, .source = vocabulary.source, .text = vocabulary.chat_template};
    chat.text_with_tools = vocabulary.tool_template;
    chat.default_system = vocabulary.default_system;
    chat.purpose = vocabulary.purpose;
    if (bos) chat.special_tokens["bos_token"] = tokenizer.bytes(*bos);
    if (eos) chat.special_tokens["eos_token"] = tokenizer.bytes(*eos);
    return {tokenizer, ChatTemplate(std::make_shared<const ChatTemplate::Impl>(std::move(chat)))};
}

}  // namespace qwenrt
