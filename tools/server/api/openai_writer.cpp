// Generations in OpenAI's terms: one object, or server-sent events.
#include <fmt/core.h>

#include <ctime>
#include <map>
#include <span>
#include <utility>

#include "server/api/completion_fields.h"
#include "server/api/logprobs.h"
#include "server/api/openai.h"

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

struct Usage {
    std::size_t prompt = 0, cached = 0, completion = 0, reasoning = 0;

    // A prompt counts once, however many choices it has.
    void add(const Result& result, bool is_first_choice) {
        completion += result.tokens.size();
        reasoning += result.reasoning_tokens;
        if (!is_first_choice) return;
        prompt += result.prompt_tokens;
        cached += result.cached_tokens;
    }

    [[nodiscard]] Json fields() const {
        return {
            {"prompt_tokens", prompt},
            {"completion_tokens", completion},
            {"total_tokens", prompt + completion},
            {"prompt_tokens_details", {{"cached_tokens", cached}}},
            {"completion_tokens_details", {{"reasoning_tokens", reasoning}}},
        };
    }
};

Json message_fields(const Result& result) {
    const bool has_calls = !result.tool_calls.empty();
    Json message{{"role", "assistant"}, {"content", has_calls && result.text.empty() ? Json() : Json(result.text)}};
    if (!result.reasoning.empty()) message.emplace("reasoning_content", result.reasoning);
    if (has_calls) message.emplace("tool_calls", tool_calls(result));
    return message;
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

    void begin(const Model& model, const Work& work) override;
    std::string whole(std::span<const Result> results) override;
    std::string events(std::size_t index, const Update& update) override;

private:
    using Tokens = std::span<const ScoredToken>;

    // How much of a choice has been written.
    struct Choice {
        LogprobColumns columns;
        bool has_begun = false;
        std::size_t announced_calls = 0;
        std::size_t sent_tokens = 0;
    };

    [[nodiscard]] bool scores_prompts() const { return has_logprobs_ && !format_.echoes.empty(); }
    [[nodiscard]] std::string echo(std::size_t index) const;
    std::string whole_choice(std::size_t index, const Result& result);
    std::string scored_events(std::size_t index, const Result& result);
    std::string running_events(std::size_t index, const Update& update);
    std::string choice(std::size_t index, const Json& content, Tokens tokens, const Result* result);
    Json logprobs(std::size_t index, Tokens tokens, const Result* result);
    [[nodiscard]] std::string chunk(const std::string& choice, const Result* result = nullptr,
                                    Json more = Json::object()) const;
    [[nodiscard]] std::string envelope(std::string choices, const Json& more) const;

    Format format_;
    Tokenizer tokenizer_;
    std::string id_ = new_id(format_.is_chat ? "chatcmpl-" : "cmpl-");
    std::int64_t created_ = std::time(nullptr);
    bool streams_ = false;
    bool has_logprobs_ = false;
    std::size_t choices_per_prompt_ = 1;
    std::vector<std::vector<Token>> echoed_prompts_;
    std::vector<ScoredToken> prompt_scores_;   // of the prompt whose choices are being written
    std::map<std::size_t, Result> unwritten_;  // by answer
    std::vector<Choice> choices_;
    std::size_t finished_ = 0;
    Usage usage_;
};

void Completion::begin(const Model& /*model*/, const Work& work) {
    streams_ = work.streams;
    has_logprobs_ = work.options.logprobs.has_value();
    choices_per_prompt_ = work.choices;
    if (!format_.echoes.empty()) echoed_prompts_ = work.prompts;
    choices_.assign(work.answers(), {LogprobColumns(tokenizer_)});
}

std::string Completion::whole(std::span<const Result> results) {
    std::string choices;
    for (std::size_t index = 0; index < results.size(); ++index) {
        if (index > 0) choices += ',';
        choices += whole_choice(index, results[index]);
    }
    return envelope(std::move(choices), {{"usage", usage_.fields()}, {"timings", timings(results.front())}});
}

std::string Completion::events(std::size_t index, const Update& update) {
    std::string events;
    if (!scores_prompts()) {
        events = running_events(index, update);
    } else if (update.result) {  // only that has the prompt's scores, which come first
        events = scored_events(index, *update.result);
    }
    if (finished_ < choices_.size()) return events;
    if (format_.streams_usage) events += server_sent_event(envelope("", {{"usage", usage_.fields()}}));
    return events + server_sent_event("[DONE]");
}

// In order, since a prompt's first choice has the scores for the others.
std::string Completion::scored_events(std::size_t index, const Result& result) {
    unwritten_.emplace(index, result);
    std::string events;
    while (const auto next = unwritten_.extract(finished_))
        events += chunk(whole_choice(next.key(), next.mapped()), &next.mapped());
    return events;
}

std::string Completion::echo(std::size_t index) const {
    if (format_.echoes.empty()) return "";
    const std::size_t prompt = index / choices_per_prompt_;
    const std::optional<std::string>& text = format_.echoes[prompt];
    return text ? *text : tokenizer_.decode(echoed_prompts_[prompt]);
}

std::string Completion::whole_choice(std::size_t index, const Result& result) {
    if (index % choices_per_prompt_ == 0) prompt_scores_ = result.prompt_logprobs;
    const RoomForJson room = room_for_logprobs(result, prompt_scores_);
    if (format_.is_chat) return choice(index, {{"message", message_fields(result)}}, result.logprobs, &result);
    const std::string prompt = echo(index);
    if (scores_prompts()) {
        choices_[index].columns.add_prompt(prompt, echoed_prompts_[index / choices_per_prompt_], prompt_scores_);
    }
    return choice(index, {{"text", prompt + result.text}}, result.logprobs, &result);
}

std::string Completion::running_events(std::size_t index, const Update& update) {
    Choice& state = choices_[index];
    std::string events;
    const auto content = [&](std::string_view text, const Json& delta) {
        return format_.is_chat ? Json{{"delta", delta}} : Json{{"text", text}};
    };
    const auto add = [&](std::string_view text, const Json& delta, Tokens tokens, const Result* result = nullptr) {
        events += chunk(choice(index, content(text, delta), tokens, result), result);
        state.sent_tokens += tokens.size();
    };
    if (!std::exchange(state.has_begun, true) && (format_.is_chat || !format_.echoes.empty())) {
        add(echo(index), {{"role", "assistant"}, {"content", ""}}, {});
    }
    if (update.prefill) {
        events += chunk(choice(index, content("", Json::object()), {}, nullptr), nullptr,
                        {{"prompt_progress", prompt_progress(*update.prefill)}});
    }
    for (const Delta& delta : update.deltas) {
        if (delta.tool_call && !delta.tool_call->name.empty()) ++state.announced_calls;
        add(delta.text, delta_fields(delta), delta.logprobs);
    }
    if (const auto& result = update.result)
        add("", Json::object(), Tokens(result->logprobs).subspan(state.sent_tokens), &*result);
    return events;
}

// As text, so that only one choice at a time is a tree.
std::string Completion::choice(std::size_t index, const Json& content, Tokens tokens, const Result* result) {
    Json fields{{"index", index}};
    fields.update(content);
    fields.emplace("logprobs", logprobs(index, tokens, result));
    fields.emplace("finish_reason",
                   result != nullptr ? Json(finish_reason(*result, choices_[index].announced_calls)) : Json());
    if (result != nullptr) {
        usage_.add(*result, index % choices_per_prompt_ == 0);
        ++finished_;
    }
    return dump(fields);
}

Json Completion::logprobs(std::size_t index, Tokens tokens, const Result* result) {
    if (!has_logprobs_ || (streams_ && tokens.empty() && !scores_prompts())) return {};
    if (format_.is_chat) return {{"content", logprob_entries(tokenizer_, tokens)}, {"refusal", Json()}};
    LogprobColumns& columns = choices_[index].columns;
    columns.add(tokens);
    // lm-evaluation-harness asks for one token and drops the last entry, which must then not be the prompt's.
    if (scores_prompts() && result != nullptr && result->end_token) columns.add({&*result->end_token, 1});
    return columns.take();
}

std::string Completion::chunk(const std::string& choice, const Result* result, Json more) const {
    if (format_.streams_usage) more.emplace("usage", Json());
    if (result != nullptr) more.emplace("timings", timings(*result));
    return server_sent_event(envelope(choice, more));
}

std::string Completion::envelope(std::string choices, const Json& more) const {
    const char* chat_object = streams_ ? "chat.completion.chunk" : "chat.completion";
    Json fields{{"id", id_},
                {"object", format_.is_chat ? chat_object : "text_completion"},
                {"created", created_},
                {"model", format_.model_name}};
    fields.update(more);
    choices.insert(0, R"({"choices":[)").append("],").append(dump(fields), 1);  // in place, since they may be large
    return choices;
}

}  // namespace

std::unique_ptr<Writer> make_writer(Format format, Tokenizer tokenizer) {
    return std::make_unique<Completion>(std::move(format), std::move(tokenizer));
}

std::string error_event(const ApiError& error) { return server_sent_event(error.body()); }

}  // namespace qwenrt::tools::openai
