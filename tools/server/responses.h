// A generation in OpenAI's terms: one object, or server-sent events.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "common/json.h"
#include "server/requests.h"
#include "server/service.h"

namespace qwenrt::tools {

std::string server_sent_event(std::string_view data);

class Completion {
public:
    Completion(const ApiRequest& request, std::string model_name, Tokenizer tokenizer);

    [[nodiscard]] bool streams() const { return streams_; }
    std::string whole(const Result& result);
    // The events for a stream's next update. With a result, they end the stream.
    std::string events(const Update& update);

private:
    using Tokens = std::span<const ScoredToken>;

    std::string last_events(const Result& result);
    std::string chunk(std::string_view text, const Json& delta, Tokens tokens, const Result* result = nullptr);
    Json choice(const Json& content, Tokens tokens, const Result* result);
    [[nodiscard]] std::string envelope(Json choices, const Json& more) const;
    [[nodiscard]] Json chat_logprobs(Tokens tokens) const;
    Json text_logprobs(Tokens tokens);
    [[nodiscard]] std::string spelling(Token token) const;

    bool is_chat_;
    bool streams_;
    bool streams_usage_;
    bool has_logprobs_;
    std::string model_name_;
    Tokenizer tokenizer_;
    std::string id_;
    std::int64_t created_;
    bool has_begun_ = false;
    std::size_t announced_calls_ = 0;
    std::size_t sent_tokens_ = 0;
    std::size_t sent_characters_ = 0;
};

}  // namespace qwenrt::tools
