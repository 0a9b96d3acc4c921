// A generation in OpenAI's terms: one object, or server-sent events.
#include <algorithm>
#include <ctime>
#include <span>
#include <utility>

#include "common/console.h"
#include "server/api/openai.h"
#include "server/memory.h"

namespace qwenrt::tools::openai {
namespace {

// A call before the limit does not make up for the one that the limit cut. Nor can a stream take back a call that broke
// off, so it must not ask the client to run them all.
std::string_view finish_reason(const Result& result, std::size_t announced_calls) {
    if (result.finish_reason == FinishReason::length) return "length";
    return result.tool_calls.empty() || announced_calls > result.tool_calls.size() ? "stop" : "tool_calls";
}

Json call_fields(const std::string& name, const std::string& arguments) {
    return {{"id", new_id("call_")}, {"type", "function"}, {"function", {{"name", name}, {"arguments", arguments}}}};
}

Json tool_calls(const Result& result) {
    std::vector<Json> calls;
    for (const auto& [name, arguments] : result.tool_calls) calls.push_back(call_fields(name, arguments));
    return calls;
}

Json delta_fields(const Delta& delta) {
    if (!delta.tool_call) return {{delta.is_reasoning ? "reasoning_content" : "content", delta.text}};
    const auto& [index, name, arguments] = *delta.tool_call;
    Json call = name.empty() ? Json{{"function", {{"arguments", arguments}}}} : call_fields(name, arguments);
    call.emplace("index", index);
    return {{"tool_calls", Json::array({call})}};
}

Json usage(const Result& result) {
    return {
        {"prompt_tokens", result.prompt_tokens},
        {"completion_tokens", result.tokens.size()},
        {"total_tokens", result.prompt_tokens + result.tokens.size()},
        {"prompt_tokens_details", {{"cached_tokens", result.cached_tokens}}},
        {"completion_tokens_details", {{"reasoning_tokens", result.reasoning_tokens}}},
    };
}

Json timings(const Result& result) {
    return {
        {"first_token_ms", result.timings.first_token_ms},
        {"prefill_tokens_per_s", result.timings.prefill_tokens_per_s},
        {"decode_tokens_per_s", result.timings.decode_tokens_per_s},
    };
}

class Completion : public Writer {
public:
    Completion(Format format, Tokenizer tokenizer) : format_(std::move(format)), tokenizer_(std::move(tokenizer)) {}

    std::string whole(std::span<const Result> results) override;
    std::string events(std::size_t index, const Update& update) override;

private:
    using Tokens = std::span<const ScoredToken>;

    std::string last_events(const Result& result);
    std::string chunk(std::string_view text, const Json& delta, Tokens tokens, const Result* result = nullptr);
    Json choice(const Json& content, Tokens tokens, const Result* result);
    [[nodiscard]] std::string envelope(Json choices, const Json& more) const;
    [[nodiscard]] Json chat_logprobs(Tokens tokens) const;
    Json text_logprobs(Tokens tokens);
    [[nodiscard]] std::string spelling(Token token) const;

    Format format_;
    Tokenizer tokenizer_;
    std::string id_ = new_id(format_.is_chat ? "chatcmpl-" : "cmpl-");
    std::int64_t created_ = std::time(nullptr);
    bool has_begun_ = false;
    std::size_t announced_calls_ = 0;
    std::size_t sent_tokens_ = 0;
    std::size_t sent_characters_ = 0;
};

std::string Completion::whole(std::span<const Result> results) {
    const Result& result = results.front();
    constexpr std::size_t bytes_per_logprob = 1024;  // its nodes and its text
    const auto& scored = result.logprobs;
    const RoomForJson room(scored.empty() ? 1 : scored.size() * (1 + scored[0].likeliest.size()) * bytes_per_logprob);
    Json content{{"text", result.text}};
    if (format_.is_chat) {
        const bool has_calls = !result.tool_calls.empty();
        Json message{{"role", "assistant"}, {"content", has_calls && result.text.empty() ? Json() : Json(result.text)}};
        if (!result.reasoning.empty()) message.emplace("reasoning_content", result.reasoning);
        if (has_calls) message.emplace("tool_calls", tool_calls(result));
        content = {{"message", message}};
    }
    return envelope(Json::array({choice(content, result.logprobs, &result)}),
                    {{"usage", usage(result)}, {"timings", timings(result)}});
}

std::string Completion::events(std::size_t /*index*/, const Update& update) {
    std::string events;
    if (format_.is_chat && !std::exchange(has_begun_, true))
        events += chunk("", {{"role", "assistant"}, {"content", ""}}, {});
    for (const Delta& delta : update.deltas) {
        if (delta.tool_call && !delta.tool_call->name.empty()) ++announced_calls_;
        events += chunk(delta.text, delta_fields(delta), delta.logprobs);
    }
    return update.result ? events + last_events(*update.result) : events;
}

std::string Completion::last_events(const Result& result) {
    std::string events = chunk("", Json::object(), Tokens(result.logprobs).subspan(sent_tokens_), &result);
    if (format_.streams_usage) events += server_sent_event(envelope(Json::array(), {{"usage", usage(result)}}));
    return events + server_sent_event("[DONE]");
}

// A chat's chunk carries `delta`, and the other kind `text`.
std::string Completion::chunk(std::string_view text, const Json& delta, Tokens tokens, const Result* result) {
    const Json content = format_.is_chat ? Json{{"delta", delta}} : Json{{"text", text}};
    Json more = Json::object();
    if (format_.streams_usage) more.emplace("usage", Json());
    if (result != nullptr) more.emplace("timings", timings(*result));
    sent_tokens_ += tokens.size();
    return server_sent_event(envelope(Json::array({choice(content, tokens, result)}), more));
}

Json Completion::choice(const Json& content, Tokens tokens, const Result* result) {
    const bool shows_logprobs = format_.has_logprobs && !(format_.streams && tokens.empty());
    Json fields{{"index", 0}};
    fields.update(content);
    fields.emplace("logprobs", !shows_logprobs   ? Json()
                               : format_.is_chat ? chat_logprobs(tokens)
                                                 : text_logprobs(tokens));
    fields.emplace("finish_reason", result != nullptr ? Json(finish_reason(*result, announced_calls_)) : Json());
    return fields;
}

std::string Completion::envelope(Json choices, const Json& more) const {
    const char* chat_object = format_.streams ? "chat.completion.chunk" : "chat.completion";
    Json fields{{"id", id_},
                {"object", format_.is_chat ? chat_object : "text_completion"},
                {"created", created_},
                {"model", format_.model_name},
                {"choices", std::move(choices)}};
    fields.update(more);
    return dump(fields);
}

Json Completion::chat_logprobs(Tokens tokens) const {
    const auto describe = [&](const TokenLogprob& one) -> Json {
        const std::string_view bytes = tokenizer_.bytes(one.token);
        return {{"token", spelling(one.token)},
                {"logprob", one.logprob},
                {"bytes", std::vector<std::uint8_t>(bytes.begin(), bytes.end())}};
    };
    Json entries = Json::array();
    for (const ScoredToken& scored : tokens) {
        std::vector<Json> likeliest;
        for (const TokenLogprob& other : scored.likeliest) likeliest.push_back(describe(other));
        Json fields = describe(scored);
        fields.emplace("top_logprobs", likeliest);
        entries.push_back(std::move(fields));
    }
    return {{"content", std::move(entries)}, {"refusal", Json()}};
}

Json Completion::text_logprobs(Tokens tokens) {
    std::vector<std::string> spellings;
    std::vector<float> logprobs;
    std::vector<Json> likeliest;
    std::vector<std::size_t> offsets;
    for (const ScoredToken& scored : tokens) {
        spellings.push_back(spelling(scored.token));
        logprobs.push_back(scored.logprob);
        Json others = Json::object();
        for (const TokenLogprob& other : scored.likeliest) others.emplace(spelling(other.token), other.logprob);
        likeliest.push_back(others);
        offsets.push_back(sent_characters_);
        if (tokenizer_.is_special(scored.token)) continue;
        sent_characters_ +=
            std::ranges::count_if(tokenizer_.bytes(scored.token), [](char byte) { return (byte & 0xC0) != 0x80; });
    }
    return {{"tokens", spellings}, {"token_logprobs", logprobs}, {"top_logprobs", likeliest}, {"text_offset", offsets}};
}

// A token that is part of a character is written as OpenAI does: bytes:\xe4\xbd
std::string Completion::spelling(Token token) const {
    const std::string_view bytes = tokenizer_.bytes(token);
    if (plain_text(bytes) == bytes) return std::string(bytes);
    std::string escaped = "bytes:";
    for (const char byte : bytes) escaped += fmt::format("\\x{:02x}", static_cast<std::uint8_t>(byte));
    return escaped;
}

}  // namespace

std::unique_ptr<Writer> make_writer(Format format, Tokenizer tokenizer) {
    return std::make_unique<Completion>(std::move(format), std::move(tokenizer));
}

std::string error_event(const ApiError& error) { return server_sent_event(error.body()); }

}  // namespace qwenrt::tools::openai
