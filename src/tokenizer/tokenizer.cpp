#include "qwenrt/tokenizer.h"

#include <algorithm>
#include <array>
#include <bit>

#include "core/base/boundary.h"
#include "core/base/fail.h"
#include "core/base/utf8.h"
#include "tokenizer/nfc.h"
#include "tokenizer/stream_decoder.h"
#include "tokenizer/tokenizer_impl.h"

namespace qwenrt {
namespace {

// A GGUF file has room for one EOS id, and base models do not declare the end of a turn. Qwen2.5-Coder ends the
// middle of a file by padding it, or by going on to the next file or repository.
constexpr std::array<std::string_view, 11> end_token_names = {
    "<|im_end|>", "<|endoftext|>",         "<|end_of_text|>", "<|eot_id|>",   "<|eom_id|>",    "<|end|>",
    "<|eos|>",    "<｜end▁of▁sentence｜>", "<|fim_pad|>",     "<|file_sep|>", "<|repo_name|>",
};

std::vector<Token> all_end_tokens(const Vocabulary& vocabulary, std::vector<Token> tokens) {
    for (const std::string_view name : end_token_names) {
        const auto token = vocabulary.find(name);
        if (token && vocabulary.kind(*token) == TokenKind::control) tokens.push_back(*token);
    }
    std::ranges::sort(tokens);
    tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
    return tokens;
}

// Control tokens always match before NFC, while it is still known whose bytes are whose.
AddedTokens collect_added(const Vocabulary& vocabulary, std::vector<Token> normalized, bool after_nfc, bool nfc) {
    std::ranges::sort(normalized);
    std::vector<AddedTokens::Entry> entries;
    for (Token token = 0; token < vocabulary.size(); ++token) {
        const bool is_control = vocabulary.kind(token) == TokenKind::control;
        if (!is_control && vocabulary.kind(token) != TokenKind::user_defined) continue;
        if (after_nfc != (!is_control && std::ranges::binary_search(normalized, token))) continue;
        const std::string_view text = vocabulary.bytes(token);
        entries.push_back({after_nfc && nfc ? to_nfc(text) : std::string(text), token, is_control});
    }
    return AddedTokens(std::move(entries));
}

// The stages of one encode(): added tokens, NFC, more added tokens, words, merges.
class Encoder {
public:
    explicit Encoder(const Tokenizer::Impl& tokenizer) : tokenizer_(&tokenizer), merger_(tokenizer.merges) {}

    std::vector<Token> encode(std::string_view text, Untrusted untrusted) && {
        split_at(tokenizer_->added_before_nfc, text, untrusted, &Encoder::add_raw_text);
        return std::move(tokens_);
    }

private:
    using Stage = void (Encoder::*)(std::string_view);

    struct SeenWord {
        std::string_view word;
        std::size_t first_token = 0, end_token = 0;  // in tokens_
    };
    static constexpr std::size_t max_seen_words = 1 << 14;

    void split_at(const AddedTokens& added, std::string_view text, Untrusted untrusted, Stage next) {
        std::size_t done = 0;
        for (std::size_t at = 0; at < text.size(); ++at) {
            if (!added.may_start_with(text[at])) continue;
            const AddedTokens::Entry* found = added.match(text.substr(at), untrusted.from(at));
            if (found == nullptr) continue;
            (this->*next)(text.substr(done, at - done));
            tokens_.push_back(found->token);
            done = at + found->text.size();
            at = done - 1;
        }
        (this->*next)(text.substr(done));
    }

    void add_raw_text(std::string_view raw) {
        std::string text = tokenizer_->rules.nfc ? to_nfc(raw) : std::string(raw);
        if (tokenizer_->pieces) text = tokenizer_->pieces->prepare(text, /*is_first=*/tokens_.empty());
        split_at(tokenizer_->added_after_nfc, text, {.all = true}, &Encoder::add_words);
    }

    void add_words(std::string_view text) {
        // Most words recur, and copy the tokens that they got before. A word takes the place of any with its hash.
        std::vector<SeenWord> seen(std::bit_ceil(std::min(text.size() / 16 + 1, max_seen_words)));
        tokenizer_->pre_tokenizer.split(text, [&](std::string_view word) {
            SeenWord& place = seen[std::hash<std::string_view>{}(word) & (seen.size() - 1)];
            if (place.word == word) {
                for (std::size_t i = place.first_token; i < place.end_token; ++i) tokens_.push_back(tokens_[i]);
            } else {
                const std::size_t first_token = tokens_.size();
                add_word(word);
                place = {word, first_token, tokens_.size()};
            }
        });
    }

    void add_word(std::string_view word) {
        // Merging takes 25 bytes of memory for each byte, and sentencepiece 200.
        check_text_size(word.size(), tokenizer_->pieces ? 1 : 12, "a word of the text");
        const Vocabulary& vocabulary = tokenizer_->vocabulary;
        const auto whole = tokenizer_->rules.whole_words ? vocabulary.find(word) : std::nullopt;
        if (whole && vocabulary.kind(*whole) == TokenKind::normal) {
            tokens_.push_back(*whole);
        } else if (tokenizer_->pieces) {
            tokenizer_->pieces->append_tokens(word, tokens_);
        } else {
            merger_.append_tokens(word, tokens_);
        }
    }

    const Tokenizer::Impl* tokenizer_;
    WordMerger merger_;
    std::vector<Token> tokens_;
};

void begin_with_one(Token bos, std::vector<Token>& tokens) {
    tokens.erase(tokens.begin(), std::ranges::find_if(tokens, [bos](Token token) { return token != bos; }));
    tokens.insert(tokens.begin(), bos);
}

// Only a vocabulary of single bytes can do without.
void require_merges(const Vocabulary& vocabulary) {
    for (Token token = 0; token < vocabulary.size(); ++token) {
        if (vocabulary.kind(token) == TokenKind::normal && vocabulary.bytes(token).size() > 1) {
            fail(ErrorCode::bad_file, "{} comes with no merges; download or convert it again", vocabulary.source());
        }
    }
}

void require_token(const Vocabulary& vocabulary, Token token) {
    if (token < 0 || token >= Vocabulary::max_tokens) {
        fail(ErrorCode::invalid_argument, "{} is not a token id; {} has ids 0 to {}", token, vocabulary.source(),
             vocabulary.size() - 1);
    }
}

}  // namespace

Tokenizer::Impl::Impl(TokenizerParts parts)
    : vocabulary(std::move(parts.vocabulary)),
      merges(vocabulary, parts.merges),
      rules(std::move(parts.rules)),
      pieces(parts.pieces ? std::optional(PieceEncoder(vocabulary, std::move(*parts.pieces))) : std::nullopt),
      pre_tokenizer(pieces ? pieces->word_patterns() : rules.patterns, vocabulary.source()),
      added_before_nfc(collect_added(vocabulary, parts.matched_after_nfc, false, rules.nfc)),
      added_after_nfc(collect_added(vocabulary, parts.matched_after_nfc, true, rules.nfc)),
      added_bos(parts.added_bos),
      added_eos(parts.added_eos),
      end_tokens(all_end_tokens(vocabulary, std::move(parts.end_tokens))) {
    if (!pieces && merges.all().empty()) require_merges(vocabulary);
}

void check_text_size(std::size_t bytes, std::size_t most_mib, std::string_view what) {
    if (bytes > most_mib << 20) {
        fail(ErrorCode::invalid_argument, "{} has {} bytes and the limit is {} MiB; split it", what, bytes, most_mib);
    }
}

std::vector<Token> Tokenizer::Impl::encode(std::string_view text, Untrusted untrusted, bool add_bos) const {
    std::vector<Token> tokens = Encoder(*this).encode(text, untrusted);
    if (add_bos && added_bos) begin_with_one(*added_bos, tokens);
    return tokens;
}

std::vector<Token> Tokenizer::encode(std::string_view text, EncodeOptions options) const {
    constexpr std::size_t most_mib = 64;
    check_text_size(text.size(), most_mib, "the text");
    require_utf8(text, "the text");
    return at_boundary({"encode the text"}, [&] {
        std::vector<Token> tokens = impl_->encode(text, {.all = !options.parse_control}, options.add_bos);
        if (options.add_eos && impl_->added_eos) tokens.push_back(*impl_->added_eos);
        return tokens;
    });
}

std::string Tokenizer::decode(std::span<const Token> tokens) const {
    return at_boundary({"decode the tokens"}, [&] {
        StreamDecoder decoder;
        std::string text;
        for (const Token token : tokens) text += decoder.push(bytes(token));
        const bool had_prefix = impl_->pieces && impl_->pieces->rules().prefix != SpacePrefix::never;
        if (had_prefix && text.starts_with(' ')) text.erase(0, 1);
        return text + decoder.finish();
    });
}

std::string_view Tokenizer::bytes(Token token) const {
    require_token(impl_->vocabulary, token);
    return impl_->vocabulary.contains(token) ? impl_->vocabulary.bytes(token) : std::string_view();
}

std::optional<Token> Tokenizer::find(std::string_view text) const { return impl_->vocabulary.find(text); }

bool Tokenizer::is_control(Token token) const {
    return impl_->vocabulary.contains(token) && impl_->vocabulary.kind(token) == TokenKind::control;
}

bool Tokenizer::is_special(Token token) const { return is_control(token) && impl_->vocabulary.is_special(token); }

std::span<const Token> Tokenizer::end_tokens() const { return impl_->end_tokens; }

int Tokenizer::size() const { return impl_->vocabulary.size(); }

}  // namespace qwenrt
