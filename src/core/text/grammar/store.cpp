#include "core/text/grammar/store.h"

#include <algorithm>

#include "core/base/token_mask.h"
#include "core/text/call_reader.h"
#include "core/text/grammar/rules.h"
#include "tokenizer/tokenizer_impl.h"

namespace qwenrt::grammar {
namespace {

constexpr std::size_t max_cached_bytes = 64 << 20;
constexpr std::size_t max_cached_grammars = 256;

Utf8State state_after_lead(unsigned char byte) {
    using enum Utf8State;
    if (byte < 0x80) return whole;
    if (byte < 0xC2 || byte > 0xF4) return broken;
    if (byte < 0xE0) return one_more;
    if (byte < 0xF0) return byte == 0xE0 ? after_e0 : byte == 0xED ? after_ed : two_more;
    return byte == 0xF0 ? after_f0 : byte == 0xF4 ? after_f4 : three_more;
}

// Empty for a token that never stands for text.
std::string_view text_of(const Tokenizer& tokenizer, Token token) {
    const TokenKind kind = tokenizer.impl().vocabulary.kind(token);
    const std::string_view bytes = tokenizer.bytes(token);
    if (bytes.find(end_of_answer) != std::string_view::npos) return {};
    const bool is_tag = bytes == call_open || bytes == call_close;
    return kind == TokenKind::unused || (kind == TokenKind::control && !is_tag) ? "" : bytes;
}

}  // namespace

Utf8State utf8_state_after(Utf8State state, std::string_view bytes) {
    using enum Utf8State;
    struct Continuation {
        unsigned char first, last;
        Utf8State next;
    };
    static constexpr auto continuations = std::to_array<Continuation>({{},
                                                                       {0x80, 0xBF, whole},
                                                                       {0x80, 0xBF, one_more},
                                                                       {0x80, 0xBF, two_more},
                                                                       {0xA0, 0xBF, one_more},
                                                                       {0x80, 0x9F, one_more},
                                                                       {0x90, 0xBF, two_more},
                                                                       {0x80, 0x8F, two_more}});
    for (std::size_t i = 0; i < bytes.size() && state != broken; ++i) {
        const auto byte = static_cast<unsigned char>(bytes[i]);
        const auto [first, last, next] = continuations[static_cast<std::size_t>(state)];
        state = state == whole ? state_after_lead(byte) : byte >= first && byte <= last ? next : broken;
    }
    return state;
}

PreparedVocabulary::PreparedVocabulary(const Tokenizer& tokenizer) {
    const auto size = static_cast<std::size_t>(tokenizer.size());
    well_formed.fill(std::vector<std::uint32_t>(size / 32 + 1));
    std::vector<std::string> texts;
    for (std::size_t index = 0; index < size; ++index) {
        const auto token = static_cast<Token>(index);
        const std::string& text = texts.emplace_back(text_of(tokenizer, token));
        if (text.empty()) continue;
        if (tokenizer.is_control(token)) control_tags.push_back(token);
        for (std::size_t state = 0; state < well_formed.size(); ++state) {
            if (utf8_state_after(static_cast<Utf8State>(state), text) == Utf8State::broken) continue;
            add_token(well_formed[state], token);
        }
    }
    texts.emplace_back(end_of_answer);
    compile = make_rule_compiler(texts);
}

Store& Store::of(const Tokenizer& tokenizer) {
    const Tokenizer::Impl& impl = tokenizer.impl();
    const std::scoped_lock lock(impl.grammars_mutex);
    if (impl.grammars != nullptr) return *impl.grammars;
    impl.grammars = std::make_shared<Store>();
    std::size_t& hash = impl.grammars->fingerprint_;
    for (Token token = 0; token < tokenizer.size(); ++token) {
        hash = hash * 31 + std::hash<std::string_view>()(text_of(tokenizer, token));
    }
    return *impl.grammars;
}

std::shared_ptr<const PreparedVocabulary> Store::vocabulary(const Tokenizer& tokenizer) {
    const std::scoped_lock lock(mutex_);
    if (vocabulary_ == nullptr) vocabulary_ = std::make_shared<const PreparedVocabulary>(tokenizer);
    return vocabulary_;
}

std::optional<Grammar> Store::find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(recent_, key, &Recent::key);
    if (found == recent_.end()) return std::nullopt;
    recent_.splice(recent_.begin(), recent_, found);
    return found->grammar;
}

void Store::keep(std::string key, const Grammar& grammar) {
    const std::scoped_lock lock(mutex_);
    recent_.push_front({std::move(key), grammar});
    std::size_t bytes = 0;
    std::size_t count = 0;
    recent_.remove_if([&](const Recent& one) {
        const std::size_t own = one.key.size() + one.grammar.impl().rules.bytes;
        if (count == max_cached_grammars || bytes + own > max_cached_bytes) return true;
        bytes += own;
        ++count;
        return false;
    });
}

}  // namespace qwenrt::grammar
