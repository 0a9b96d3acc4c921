#include "core/c_api/c_stream.h"

#include <utility>

#include "core/c_api/calls.h"

using namespace qwenrt::c_api;

qwenrt_stream::qwenrt_stream(const std::function<qwenrt::Stream(qwenrt::StreamOptions)>& start)
    : stream_(start({.on_ready = [this] { announce(); }})) {}

void qwenrt_stream::set_on_ready(void (*on_ready)(void*), void* user) {
    const std::scoped_lock lock(mutex_);
    on_ready_ = on_ready;
    user_ = user;
}

void qwenrt_stream::announce() {
    const std::scoped_lock lock(mutex_);
    if (on_ready_ != nullptr) on_ready_(user_);
}

bool qwenrt_stream::is_drained() const {
    return !update_.prefill && deltas_read_ == update_.deltas.size() && !update_.result;
}

const qwenrt_event* qwenrt_stream::read(bool wait) {
    if (ended_) qwenrt::fail(qwenrt::ErrorCode::invalid_argument, "the stream has ended, and has no more events");
    if (is_drained()) {
        update_ = wait ? stream_.next() : stream_.poll().value_or(qwenrt::Update());
        deltas_read_ = 0;
        if (update_.empty()) return nullptr;
    }
    event_ = take_event();
    return &event_;
}

qwenrt_event qwenrt_stream::take_event() {
    qwenrt_event event{.text = "", .tool_name = ""};
    if (const auto prefill = std::exchange(update_.prefill, std::nullopt)) {
        event.type = QWENRT_EVENT_PREFILL;
        event.done_tokens = prefill->done_tokens;
        event.total_tokens = prefill->total_tokens;
    } else if (deltas_read_ < update_.deltas.size()) {
        const qwenrt::Delta& delta = update_.deltas[deltas_read_++];
        const std::string& text = delta.tool_call ? delta.tool_call->arguments : delta.text;
        event.type = delta.is_reasoning ? QWENRT_EVENT_REASONING : QWENRT_EVENT_TEXT;
        event.text = text.c_str();
        event.text_size = text.size();
        if (delta.tool_call) {
            event.type = QWENRT_EVENT_TOOL_CALL;
            event.tool_call_index = delta.tool_call->index;
            event.tool_name = delta.tool_call->name.c_str();
        }
    } else {
        ended_ = true;
        if (update_.result->error) throw qwenrt::Error(*update_.result->error);
        event.type = QWENRT_EVENT_END;
        event.result = describe_result(*update_.result);
    }
    return event;
}

const qwenrt_logprob* qwenrt_stream::keep_logprobs(const std::vector<qwenrt::ScoredToken>& tokens) {
    std::vector<qwenrt_logprob>& chosen = logprobs_.emplace_back();
    for (const qwenrt::ScoredToken& token : tokens) {
        std::vector<qwenrt_logprob>& likeliest = logprobs_.emplace_back();
        for (const qwenrt::TokenLogprob& other : token.likeliest) likeliest.push_back({other.token, other.logprob});
        chosen.push_back({token.token, token.logprob, likeliest.data(), likeliest.size()});
    }
    return chosen.data();
}

const qwenrt_result* qwenrt_stream::describe_result(const qwenrt::Result& result) {
    static_assert(QWENRT_FINISH_CANCELLED == static_cast<int>(qwenrt::FinishReason::cancelled));
    for (const auto& [name, arguments] : result.tool_calls) tool_calls_.push_back({name.c_str(), arguments.c_str()});
    values_ = result.scores;
    for (const std::vector<float>& row : result.vectors) values_.insert(values_.end(), row.begin(), row.end());
    const std::size_t rows = result.scores.size() + result.vectors.size();
    result_ = {.finish_reason = static_cast<qwenrt_finish_reason>(result.finish_reason),
               .text = result.text.c_str(),
               .text_size = result.text.size(),
               .reasoning = result.reasoning.c_str(),
               .reasoning_size = result.reasoning.size(),
               .tool_calls = tool_calls_.data(),
               .tool_call_count = tool_calls_.size(),
               .tokens = result.tokens.data(),
               .token_count = result.tokens.size(),
               .logprobs = keep_logprobs(result.logprobs),
               .logprob_count = result.logprobs.size(),
               .prompt_logprobs = keep_logprobs(result.prompt_logprobs),
               .prompt_logprob_count = result.prompt_logprobs.size(),
               .stop_string = result.stop_string.c_str(),
               .prompt_tokens = result.prompt_tokens,
               .cached_tokens = result.cached_tokens,
               .reasoning_tokens = result.reasoning_tokens,
               .first_token_ms = result.timings.first_token_ms,
               .prefill_tokens_per_s = result.timings.prefill_tokens_per_s,
               .decode_tokens_per_s = result.timings.decode_tokens_per_s,
               .values = values_.data(),
               .rows = rows,
               .columns = rows == 0 ? 0 : values_.size() / rows};
    return &result_;
}

qwenrt_status qwenrt_stream_next(qwenrt_stream* stream, const qwenrt_event** event) {
    return set_output(event, "event", [&] { return required(stream, "stream")->read(true); });
}

qwenrt_status qwenrt_stream_poll(qwenrt_stream* stream, const qwenrt_event** event) {
    return set_output(event, "event", [&] { return required(stream, "stream")->read(false); });
}

void qwenrt_stream_on_ready(qwenrt_stream* stream, void (*on_ready)(void* user), void* user) {
    if (stream != nullptr) stream->set_on_ready(on_ready, user);
}

void qwenrt_stream_cancel(qwenrt_stream* stream) {
    if (stream != nullptr) stream->cancel();
}

void qwenrt_stream_free(qwenrt_stream* stream) { delete stream; }
