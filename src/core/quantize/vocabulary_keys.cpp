// A folder's text side as GGUF's tokenizer.* keys.
#include <algorithm>

#include "core/base/fail.h"
#include "core/model/loading/text_loader.h"
#include "core/quantize/metadata.h"
#include "tokenizer/chat_template_impl.h"
#include "tokenizer/text_model.h"
#include "tokenizer/tokenizer_impl.h"

namespace qwenrt {
namespace {

class Translation {
public:
    Translation(const std::filesystem::path& folder, int rows, const LogCallback& on_log)
        : text_(load_text_model(folder)), on_log_(on_log), file_{.source = vocabulary_.source()} {
        check_token_count(text_.tokenizer, rows, folder.string());
        for (Token token = 0; token < std::max(rows, vocabulary_.size()); ++token) add_token(token);
        if (tokenizer_.pieces) {
            add_piece_rules(tokenizer_.pieces->rules());
        } else {
            add_merges_and_pattern();
        }
        file_.add_bos = tokenizer_.added_bos.has_value();
        file_.bos = tokenizer_.added_bos ? tokenizer_.added_bos : special("bos_token");
        add_end_tokens();
    }

    void write(GgufHeader& header) const {
        const std::string prefix = "tokenizer.ggml.";
        header.add<std::string>(prefix + "model", file_.model);
        header.add<std::string>(prefix + "pre", file_.pre);
        header.add<std::vector<std::string>>(prefix + "tokens", file_.tokens);
        header.add<std::vector<std::int32_t>>(prefix + "token_type", file_.token_types);
        if (tokenizer_.pieces) {
            header.add<std::vector<float>>(prefix + "scores", file_.scores);
            header.add<bool>(prefix + "add_space_prefix", *file_.add_space_prefix);
        } else {
            header.add<std::vector<std::string>>(prefix + "merges", file_.merges);
        }
        header.add<bool>(prefix + "add_bos_token", *file_.add_bos);
        if (tokenizer_.added_eos) header.add<bool>(prefix + "add_eos_token", true);
        for (const auto& [name, token] : std::initializer_list<std::pair<const char*, std::optional<Token>>>{
                 {"bos", file_.bos},
                 {"eos", file_.eos},
                 {"eot", file_.eot},
                 {"eom", file_.eom},
                 {"unknown", unknown_ ? unknown_ : special("unk_token")},
                 {"padding", special("pad_token")},
             }) {
            if (token) header.add<std::uint32_t>(prefix + name + "_token_id", *token);
        }
        if (chat_.text) header.add<std::string>("tokenizer.chat_template", *chat_.text);
        if (chat_.text_with_tools) {
            header.add<std::string>("tokenizer.chat_template.tool_use", *chat_.text_with_tools);
            header.add<std::vector<std::string>>("tokenizer.chat_templates", {"tool_use"});
        }
    }

private:
    [[nodiscard]] std::optional<Token> special(const std::string& name) const {
        const auto found = chat_.special_tokens.find(name);
        return found == chat_.special_tokens.end() ? std::nullopt : vocabulary_.find(found->second);
    }

    [[nodiscard]] PieceType type_of(Token token) const {
        if (token == unknown_) return PieceType::unknown;
        switch (vocabulary_.contains(token) ? vocabulary_.kind(token) : TokenKind::unused) {
            case TokenKind::normal:
                return PieceType::normal;
            case TokenKind::byte:
                return PieceType::byte;
            case TokenKind::user_defined:
                return PieceType::user_defined;
            case TokenKind::control:
                return PieceType::control;
            default:
                return PieceType::unused;
        }
    }

    // GGUF has a token for every row of the embedding.
    void add_token(Token token) {
        const PieceType type = type_of(token);
        file_.token_types.push_back(static_cast<int>(type));
        if (type == PieceType::unused) {
            file_.tokens.push_back(fmt::format("[PAD{}]", token));
        } else if (tokenizer_.pieces) {
            file_.tokens.push_back(piece_spelling(vocabulary_, token));
        } else {
            const std::string_view bytes = vocabulary_.bytes(token);
            file_.tokens.push_back(type == PieceType::normal ? spelling_of(bytes) : std::string(bytes));
        }
    }

    void add_piece_rules(const PieceRules& rules) {
        file_.model = "llama";
        file_.pre = "default";
        file_.scores = rules.scores;
        file_.scores.resize(file_.tokens.size());
        file_.add_space_prefix = rules.prefix != SpacePrefix::never;
        if (rules.prefix == SpacePrefix::first || (*file_.add_space_prefix && !rules.prefixes_spaces)) {
            warn("the GGUF file will put a space before every run of text, where this tokenizer leaves some out");
        }
    }

    // GGUF holds no patterns, only names for them.
    void add_merges_and_pattern() {
        file_.model = "gpt2";
        for (const MergeTable::Merge& merge : tokenizer_.merges.all()) {
            file_.merges.push_back(spelling_of(vocabulary_.bytes(merge.left)) + ' ' +
                                   spelling_of(vocabulary_.bytes(merge.right)));
        }
        for (const char* name : {"qwen2", "qwen35", "llama-bpe", "hunyuan-dense", "smollm", "gpt-2"}) {
            const SplitRules named = named_split_rules(name).value();
            if (named.patterns != tokenizer_.rules.patterns) continue;
            file_.pre = name;
            if (named.nfc != tokenizer_.rules.nfc || named.whole_words != tokenizer_.rules.whole_words) {
                warn(fmt::format("GGUF's pre-tokenizer {} differs from this one in NFC or ignore_merges", name));
            }
            return;
        }
        fail(ErrorCode::unsupported,
             "{}: qwenrt knows no GGUF name for this pre_tokenizer; load the folder with --quantize instead",
             file_.source);
    }

    // GGUF has three ids for them, and readers know some more by name.
    void add_end_tokens() {
        const std::vector<Token>& wanted = tokenizer_.end_tokens;
        file_.eos = tokenizer_.added_eos ? tokenizer_.added_eos : special("eos_token");
        if (!file_.eos && !wanted.empty()) file_.eos = wanted.front();
        const std::vector<Token> known = load_text_model(file_).tokenizer.impl().end_tokens;
        for (const Token token : wanted) {
            // llama.cpp lacks that one name.
            const bool is_known = std::ranges::count(known, token) > 0 && vocabulary_.bytes(token) != "<|eos|>";
            if (is_known || token == file_.eos) continue;
            if (!file_.eom) {
                (file_.eot ? file_.eom : file_.eot) = token;
            } else {
                warn(fmt::format("GGUF has no room for the end token {}; stop on it with --stop", token));
            }
        }
    }

    void warn(std::string_view line) const {
        if (on_log_) on_log_(LogLevel::warning, fmt::format("{}: {}", file_.source, line));
    }

    const TextModel text_;
    const Tokenizer::Impl& tokenizer_ = text_.tokenizer.impl();
    const ChatTemplate::Impl& chat_ = text_.chat_template.impl();
    const Vocabulary& vocabulary_ = tokenizer_.vocabulary;
    const std::optional<Token> unknown_ = tokenizer_.pieces ? tokenizer_.pieces->rules().unknown : std::nullopt;
    const LogCallback& on_log_;
    GgufVocabulary file_;
};

}  // namespace

void add_vocabulary(GgufHeader& header, const std::filesystem::path& folder, int rows, const LogCallback& on_log) {
    Translation(folder, rows, on_log).write(header);
}

}  // namespace qwenrt
