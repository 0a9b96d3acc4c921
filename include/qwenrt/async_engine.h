// Generating text on a thread of the engine's own.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "qwenrt/engine.h"

namespace qwenrt {

/// A Piece that owns its contents.
struct Delta {
    std::string text;
    bool is_reasoning = false;
    std::vector<ScoredToken> logprobs = {};
    std::optional<ToolCallPiece> tool_call = {};
};

/// All that has happened to a request since its last update.
struct Update {
    std::optional<PrefillProgress> prefill;  ///< The latest, if more of the prompt was computed.
    std::vector<Delta> deltas;
    std::optional<Result> result;  ///< In the last update. A failure is its `error`, and is not thrown.

    [[nodiscard]] bool empty() const { return !prefill && deltas.empty() && !result; }
};

struct StreamOptions {
    /// The only update is the result, so its reader sleeps until then.
    bool result_only = false;
    /// For event loops: called when poll() has an update where it had none, perhaps before submit() has returned, and
    /// never after the stream is destroyed. It runs on the engine's thread, so it must neither wait nor destroy the
    /// engine. If it throws, the request is cancelled.
    std::function<void()> on_ready = {};
};

/// One request's updates, which are kept until they are read. Thread-safe, and may outlive its engine.
class QWENRT_API Stream {
public:
    Stream(Stream&&) noexcept;
    Stream& operator=(Stream&&) noexcept;
    /// Cancels the request, without waiting for a step.
    ~Stream();

    /// Waits for an update. A stop request ends only the wait, with an empty one.
    /// Throws invalid_argument once the result has been read.
    Update next(const std::stop_token& stop = {});
    /// The update that next() would return at once, if there is one.
    std::optional<Update> poll();
    /// The result follows within a step, as cancelled and with the text so far.
    void cancel() noexcept;

private:
    friend class AsyncEngine;
    struct Impl;
    explicit Stream(std::unique_ptr<Impl> impl);

    std::unique_ptr<Impl> impl_;
};

/// An Engine on its own thread. Thread-safe, and no call waits for a step.
class QWENRT_API AsyncEngine {
public:
    explicit AsyncEngine(Model model, const EngineOptions& options = {});
    AsyncEngine(AsyncEngine&&) noexcept;
    AsyncEngine& operator=(AsyncEngine&&) noexcept;
    /// Cancels the requests that remain, within a layer or two. Their streams still get their results.
    ~AsyncEngine();

    /// Answers a conversation. The template and the tokenizer run on the calling thread, and throw there.
    [[nodiscard]] Stream chat(const std::vector<Message>& messages, const GenerateOptions& options = {},
                              StreamOptions stream = {});
    /// Continues `prompt`. Throws invalid_argument or context_full for a prompt that the model cannot take, and
    /// invalid_argument for `on_prefill`, which updates replace. Any other bad option is the result's error.
    [[nodiscard]] Stream submit(std::vector<Token> prompt, const GenerateOptions& options = {},
                                StreamOptions stream = {});
    /// Throws what submit() would for this prompt, so that several can be checked before any runs.
    void check_prompt(std::span<const Token> prompt) const;

    /// As Engine's calls of these names, with the result as the only update. The checks and the tokenizer run on the
    /// calling thread, and throw there. The options may hold no callback. Other requests take turns with the texts.
    [[nodiscard]] Stream embed(const std::vector<std::string>& texts, const EmbedOptions& options = {},
                               StreamOptions stream = {});
    [[nodiscard]] Stream embed_tokens(std::vector<std::vector<Token>> texts, const EmbedOptions& options = {},
                                      StreamOptions stream = {});
    [[nodiscard]] Stream rerank(std::string_view query, const std::vector<std::string>& documents,
                                const RerankOptions& options = {}, StreamOptions stream = {});

    /// As of the last step, with the requests submitted since then as waiting.
    [[nodiscard]] EngineStatus status() const;
    [[nodiscard]] const Model& model() const;

private:
    class Impl;
    std::unique_ptr<Impl> impl_;
};

}  // namespace qwenrt
