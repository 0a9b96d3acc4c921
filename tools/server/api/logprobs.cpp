#include "server/api/logprobs.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "server/logprob_budget.h"

namespace qwenrt::tools {
namespace {

// A token that is part of a character is written as OpenAI does: bytes:\xe4\xbd
std::string spelling(const Tokenizer& tokenizer, Token token) {
    const std::string_view bytes = tokenizer.bytes(token);
    if (plain_text(bytes) == bytes) return std::string(bytes);
    std::string escaped = "bytes:";
    for (const char byte : bytes) escaped += fmt::format("\\x{:02x}", static_cast<std::uint8_t>(byte));
    return escaped;
}

std::size_t count_characters(std::string_view bytes) {
    return std::ranges::count_if(bytes, [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

RoomForJson room_for_logprobs(const Result& result, std::span<const ScoredToken> prompt_scores) {
    constexpr std::size_t bytes_per_logprob = 1024;  // its nodes and its text
    return RoomForJson(1 + (count_logprobs(prompt_scores) + count_logprobs(result.logprobs)) * bytes_per_logprob);
}

Json logprob_entries(const Tokenizer& tokenizer, std::span<const ScoredToken> tokens, bool with_ids) {
    const auto describe = [&](const TokenLogprob& one) {
        const std::string_view bytes = tokenizer.bytes(one.token);
        Json fields{{"token", spelling(tokenizer, one.token)},
                    {"logprob", one.logprob},
                    {"bytes", std::vector<std::uint8_t>(bytes.begin(), bytes.end())}};
        if (with_ids) fields.emplace("id", one.token);
        return fields;
    };
    Json entries = Json::array();
    for (const ScoredToken& scored : tokens) {
        std::vector<Json> likeliest;
        for (const TokenLogprob& other : scored.likeliest) likeliest.push_back(describe(other));
        Json fields = describe(scored);
        fields.emplace("top_logprobs", likeliest);
        entries.push_back(std::move(fields));
    }
    return entries;
}

void LogprobColumns::add_prompt(std::string_view text, std::span<const Token> prompt,
                                std::span<const ScoredToken> scores) {
    const Token first = prompt.front();
    const bool is_added_bos = tokenizer_.is_special(first) && !text.starts_with(tokenizer_.bytes(first));
    add_row(first, nullptr, !is_added_bos);
    const std::size_t length = count_characters(text);
    for (const ScoredToken& scored : scores) {
        characters_ = std::min(characters_, length);  // normalization may have changed the text
        add_row(scored.token, &scored, true);
    }
    characters_ = length;
}

void LogprobColumns::add(std::span<const ScoredToken> tokens) {
    for (const ScoredToken& scored : tokens) add_row(scored.token, &scored, !tokenizer_.is_special(scored.token));
}

Json LogprobColumns::take() {
    return {{"tokens", std::exchange(spellings_, {})},
            {"token_logprobs", std::exchange(logprobs_, {})},
            {"top_logprobs", std::exchange(likeliest_, {})},
            {"text_offset", std::exchange(offsets_, {})}};
}

void LogprobColumns::add_row(Token token, const ScoredToken* score, bool is_shown) {
    spellings_.emplace_back(spelling(tokenizer_, token));
    logprobs_.push_back(score != nullptr ? Json(score->logprob) : Json());
    Json& others = likeliest_.emplace_back(score != nullptr ? Json::object() : Json());
    if (score != nullptr) {
        for (const TokenLogprob& other : score->likeliest)
            others.emplace(spelling(tokenizer_, other.token), other.logprob);
    }
    offsets_.emplace_back(characters_);
    if (is_shown) characters_ += count_characters(tokenizer_.bytes(token));
}

}  // namespace qwenrt::tools
