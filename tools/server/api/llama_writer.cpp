// Completions in llama.cpp's terms: an object for each, or server-sent events.
#include <fmt/ranges.h>

#include <utility>

#include "server/api/completion_fields.h"
#include "server/api/llama.h"
#include "server/api/logprobs.h"

namespace qwenrt::tools::llama {
namespace {

const char* stop_type(const Result& result) {
    if (result.finish_reason == FinishReason::length) return "limit";
    return result.stop_string.empty() ? "eos" : "word";
}

Json phase_timings(const Result& result) {
    const auto milliseconds = [](double tokens, double per_second) {
        return per_second > 0 ? 1000 * tokens / per_second : 0;
    };
    const Timings& rates = result.timings;
    const int computed = result.prompt_tokens - result.cached_tokens;
    const int generated = static_cast<int>(result.tokens.size());
    return {{"cache_n", result.cached_tokens},
            {"prompt_n", computed},
            {"prompt_ms", milliseconds(computed, rates.prefill_tokens_per_s)},
            {"prompt_per_second", rates.prefill_tokens_per_s},
            {"predicted_n", generated},
            {"predicted_ms", milliseconds(generated, rates.decode_tokens_per_s)},
            {"predicted_per_second", rates.decode_tokens_per_s}};
}

class NativeWriter : public Writer {
public:
    NativeWriter(Format format, Tokenizer tokenizer) : format_(std::move(format)), tokenizer_(std::move(tokenizer)) {}

    void begin(const Model& model, const Work& work) override {
        context_ = model.plan().context;
        sent_logprobs_.resize(work.answers());
    }

    std::string whole(std::span<const Result> results) override {
        std::vector<std::string> objects;
        for (const Result& result : results) objects.push_back(last_piece(objects.size(), result.text, result));
        return objects.size() == 1 ? objects.front() : fmt::format("[{}]", fmt::join(objects, ","));
    }

    std::string events(std::size_t index, const Update& update) override {
        std::string events;
        if (update.prefill) {
            Json fields = piece(index, "", {});
            fields.emplace("prompt_progress", prompt_progress(*update.prefill));
            events = server_sent_event(dump(fields));
        }
        for (const Delta& delta : update.deltas)
            events += server_sent_event(dump(piece(index, delta.text, delta.logprobs)));
        return update.result ? events + server_sent_event(last_piece(index, "", *update.result)) : events;
    }

private:
    Json piece(std::size_t index, std::string_view text, std::span<const ScoredToken> logprobs) {
        Json fields{{"index", index}, {"content", text}, {"tokens", Json::array()}, {"stop", false}};
        if (!logprobs.empty())
            fields.emplace("completion_probabilities", logprob_entries(tokenizer_, logprobs, /*with_ids=*/true));
        sent_logprobs_[index] += logprobs.size();
        return fields;
    }

    std::string last_piece(std::size_t index, std::string_view text, const Result& result) {
        const RoomForJson room = room_for_logprobs(result);
        Json fields = piece(index, text, std::span(result.logprobs).subspan(sent_logprobs_[index]));
        if (format_.returns_tokens) fields["tokens"] = result.tokens;
        fields.update({{"stop", true},
                       {"stop_type", stop_type(result)},
                       {"stopping_word", result.stop_string},
                       {"model", format_.model_name},
                       {"tokens_evaluated", result.prompt_tokens},
                       {"tokens_cached", result.cached_tokens},
                       {"tokens_predicted", result.tokens.size()},
                       {"truncated", false},
                       {"generation_settings", {{"n_ctx", context_}}},
                       {"timings", phase_timings(result)}});
        return dump(fields);
    }

    Format format_;
    Tokenizer tokenizer_;
    int context_ = 0;
    std::vector<std::size_t> sent_logprobs_;  // by answer
};

}  // namespace

std::unique_ptr<Writer> make_writer(Format format, Tokenizer tokenizer) {
    return std::make_unique<NativeWriter>(std::move(format), std::move(tokenizer));
}

}  // namespace qwenrt::tools::llama
