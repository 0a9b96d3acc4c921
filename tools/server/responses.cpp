#include "server/responses.h"

#include <algorithm>
#include <ctime>
#include <random>
#include <utility>

#include "common/console.h"
#include "server/memory.h"

namespace qwenrt::tools {
namespace {

// Random, since replicas share no counter.
std::string new_id(std::string_view prefix) {
    std::random_device random;
    return fmt::format("{}{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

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

}  // namespace

std::string server_sent_event(std::string_view data) { return fmt::format("data: {}\n\n", data); }

Completion::Completion(const ApiRequest& request, std::string model_name, Tokenizer tokenizer)
    : is_chat_(request.endpoint == Endpoint::chat),
      streams_(request.streams),
      streams_usage_(request.streams_usage),
      has_logprobs_(request.options.logprobs.has_value()),
      model_name_(std::move(model_name)),
      tokenizer_(std::move(tokenizer)),
      id_(new_id(is_chat_ ? "chatcmpl-" : "cmpl-")),
      created_(std::time(nullptr)) {}

std::string Completion::whole(const Result& result) {
    constexpr std::size_t bytes_per_logprob = 1024;  // its nodes and its text
    const auto& scored = result.logprobs;
    const RoomForJson room(scored.empty() ? 1 : scored.size() * (1 + scored[0].likeliest.size()) * bytes_per_logprob);
    Json content{{"text", result.text}};
    if (is_chat_) {
        const bool has_calls = !result.tool_calls.empty();
        Json message{{"role", "assistant"}, {"content", has_calls && result.text.empty() ? Json() : Json(result.text)}};
        if (!result.reasoning.empty()) message.emplace("reasoning_content", result.reasoning);
        if (has_calls) message.emplace("tool_calls", tool_calls(result));
        content = {{"message", message}};
    }
    return envelope(Json::array({choice(content, result.logprobs, &result)}),
                    {{"usage", usage(result)}, {"timings", timings(result)}});
}

std::string Completion::events(const Update& update) {
    std::string events;
    if (is_chat_ && !std::exchange(has_begun_, true)) events += chunk("", {{"role", "assistant"}, {"content", ""}}, {});
    for (const Delta& delta : update.deltas) {
        if (delta.tool_call && !delta.tool_call->name.empty()) ++announced_calls_;
        events += chunk(delta.text, delta_fields(delta), delta.logprobs);
    }
    return update.result ? events + last_events(*update.result) : events;
}

std::string Completion::last_events(const Result& result) {
    std::string events = chunk("", Json::object(), Tokens(result.logprobs).subspan(sent_tokens_), &result);
    if (streams_usage_) events += server_sent_event(envelope(Json::array(), {{"usage", usage(result)}}));
    return events + server_sent_event("[DONE]");
}

// A chat's chunk carries `delta`, and the other kind `text`.
std::string Completion::chunk(std::string_view text, const Json& delta, Tokens tokens, const Result* result) {
    const Json content = is_chat_ ? Json{{"delta", delta}} : Json{{"text", text}};
    Json more = Json::object();
    if (streams_usage_) more.emplace("usage", Json());
    if (result != nullptr) more.emplace("timings", timings(*result));
    sent_tokens_ += tokens.size();
    return server_sent_event(envelope(Json::array({choice(content, tokens, result)}), more));
}

Json Completion::choice(const Json& content, Tokens tokens, const Result* result) {
    const bool shows_logprobs = has_logprobs_ && !(streams_ && tokens.empty());
    Json fields{{"index", 0}};
    fields.update(content);
    fields.emplace("logprobs", !shows_logprobs ? Json() : is_chat_ ? chat_logprobs(tokens) : text_logprobs(tokens));
    fields.emplace("finish_reason", result != nullptr ? Json(finish_reason(*result, announced_calls_)) : Json());
    return fields;
}

std::string Completion::envelope(Json choices, const Json& more) const {
    const char* chat_object = streams_ ? "chat.completion.chunk" : "chat.completion";
    Json fields{{"id", id_},
                {"object", is_chat_ ? chat_object : "text_completion"},
                {"created", created_},
                {"model", model_name_},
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

}  // namespace qwenrt::tools
