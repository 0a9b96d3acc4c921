// Options as pairs of strings, for bindings to other languages. docs/c.md lists the names.
#pragma once

#include <span>
#include <stop_token>
#include <string>
#include <utility>

#include "qwenrt/engine.h"

namespace qwenrt {

/// A name and its value. A list repeats its name; of other repeats, the last counts.
using NamedOption = std::pair<std::string, std::string>;

/// `chat` is for ChatTemplate::encode(), if the prompt is a conversation.
struct RequestOptions {
    GenerateOptions generate;
    ChatOptions chat;
};

// Each throws invalid_argument for an unknown name, or a value of the wrong kind.
QWENRT_API ModelOptions read_model_options(std::span<const NamedOption> named);
QWENRT_API EngineOptions read_engine_options(std::span<const NamedOption> named);
QWENRT_API EmbedOptions read_embed_options(std::span<const NamedOption> named);
QWENRT_API RerankOptions read_rerank_options(std::span<const NamedOption> named);
/// Also compiles any grammar that they call for. A stop request makes that throw cancelled.
QWENRT_API RequestOptions read_request_options(const Model& model, std::span<const NamedOption> named,
                                               const std::stop_token& stop = {});

}  // namespace qwenrt
