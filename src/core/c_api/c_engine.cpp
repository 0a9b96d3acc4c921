// c.h: engines, and the calls that start requests.
#include <utility>

#include "core/c_api/c_stream.h"
#include "core/c_api/calls.h"
#include "core/c_api/option_reader.h"

struct qwenrt_engine {
    qwenrt::AsyncEngine engine;
};

using namespace qwenrt::c_api;

namespace {

qwenrt::Message copy_message(const qwenrt_message& given) {
    qwenrt::Message message{required(given.role, "role"), required(given.content, "content")};
    qwenrt::OptionReader::read_all(copy_options(given.extras), "a message", [&](qwenrt::OptionReader& extra) {
        extra.field("reasoning", message.reasoning);
        if (extra.is("tool_call")) message.tool_calls.push_back({std::string(extra.value()), "{}"});
        if (extra.is("arguments")) {
            if (message.tool_calls.empty()) extra.reject("given after its tool_call");
            message.tool_calls.back().arguments = extra.value();
        }
    });
    return message;
}

std::vector<std::string> copy_texts(const char* const* texts, std::size_t count, std::string_view name) {
    std::vector<std::string> copies;
    for (const char* text : required(texts, count, name)) copies.emplace_back(required(text, name));
    return copies;
}

// `submit` takes the engine, the named options and the stream's.
qwenrt_status start_stream(qwenrt_engine* handle, const qwenrt_option* options, qwenrt_stream** stream,
                           const auto& submit) {
    return set_output(stream, "stream", [&] {
        return new qwenrt_stream([&](qwenrt::StreamOptions updates) {
            return submit(required(handle, "engine")->engine, copy_options(options), std::move(updates));
        });
    });
}

}  // namespace

qwenrt_status qwenrt_engine_new(const qwenrt_model* model, const qwenrt_option* options, qwenrt_engine** engine) {
    return set_output(engine, "engine", [&] {
        const qwenrt::EngineOptions settings = qwenrt::read_engine_options(copy_options(options));
        return new qwenrt_engine{qwenrt::AsyncEngine(required(model, "model")->model, settings)};
    });
}

void qwenrt_engine_free(qwenrt_engine* engine) { delete engine; }

qwenrt_status qwenrt_engine_chat(qwenrt_engine* engine, const qwenrt_message* messages, size_t count,
                                 const qwenrt_option* options, qwenrt_stream** stream) {
    return start_stream(engine, options, stream, [&](qwenrt::AsyncEngine& runner, const auto& named, auto updates) {
        std::vector<qwenrt::Message> copies;
        for (const qwenrt_message& given : required(messages, count, "messages")) copies.push_back(copy_message(given));
        const auto [generate, chat] = qwenrt::read_request_options(runner.model(), named);
        return runner.submit(runner.model().chat_template().encode(copies, chat), generate, std::move(updates));
    });
}

qwenrt_status qwenrt_engine_generate(qwenrt_engine* engine, const int32_t* prompt, size_t count,
                                     const qwenrt_option* options, qwenrt_stream** stream) {
    return start_stream(engine, options, stream, [&](qwenrt::AsyncEngine& runner, const auto& named, auto updates) {
        const std::span tokens = required(prompt, count, "prompt");
        const qwenrt::RequestOptions request = qwenrt::read_request_options(runner.model(), named);
        return runner.submit({tokens.begin(), tokens.end()}, request.generate, std::move(updates));
    });
}

qwenrt_status qwenrt_engine_embed(qwenrt_engine* engine, const char* const* texts, size_t count,
                                  const qwenrt_option* options, qwenrt_stream** stream) {
    return start_stream(engine, options, stream, [&](qwenrt::AsyncEngine& runner, const auto& named, auto updates) {
        return runner.embed(copy_texts(texts, count, "texts"), qwenrt::read_embed_options(named), std::move(updates));
    });
}

qwenrt_status qwenrt_engine_rerank(qwenrt_engine* engine, const char* query, const char* const* documents, size_t count,
                                   const qwenrt_option* options, qwenrt_stream** stream) {
    return start_stream(engine, options, stream, [&](qwenrt::AsyncEngine& runner, const auto& named, auto updates) {
        return runner.rerank(required(query, "query"), copy_texts(documents, count, "documents"),
                             qwenrt::read_rerank_options(named), std::move(updates));
    });
}
