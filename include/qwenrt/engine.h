// Generating text, scoring it, and embedding it.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "qwenrt/chat.h"
#include "qwenrt/common.h"
#include "qwenrt/embedding.h"
#include "qwenrt/error.h"
#include "qwenrt/grammar.h"
#include "qwenrt/model.h"

namespace qwenrt {

struct EngineOptions {
    int threads = 0;   ///< 0 is the model's setting.
    int parallel = 0;  ///< Most requests that run at once. 0 is the model's setting, which is also the most.
    /// Most prompt tokens in a step while other requests decode. 0 is the whole batch, which is fastest overall;
    /// fewer keep the others' streams flowing.
    int prefill_chunk = 0;
};

inline constexpr int no_token_limit = std::numeric_limits<int>::max();

/// The reasoning budget that "none", "minimal", "low", "medium", "high", "xhigh" or "max" stands for: 0, 256, 1,024 and
/// 4,096 tokens, and no limit for the rest. Throws invalid_argument for another word.
QWENRT_API std::optional<int> reasoning_budget_for(std::string_view effort);

struct PrefillProgress {
    int done_tokens = 0;  ///< Those that were cached count too.
    int total_tokens = 0;
    int cached_tokens = 0;
    double elapsed_ms = 0;  ///< Of the steps that computed the others.
};

/// The DRY penalty. A token that would go on repeating n >= `allowed_length` tokens of the prompt or the reply loses
/// `multiplier` * `base` ^ (n - `allowed_length`) from its logit.
struct DryOptions {
    float multiplier = 0;  ///< 0 is off.
    float base = 1.75F;    ///< 1 or more.
    int allowed_length = 2;
    int last_tokens = no_token_limit;  ///< How far back to look.
    /// No repetition reaches across one of these, and a token that holds one is spared. At most 64, of 1 to 64 bytes.
    /// The default is a line end, `:`, `"` and `*`.
    std::optional<std::vector<std::string>> breakers = {};
};

/// In the default order. `penalties` are those for repetition, presence and frequency.
enum class SamplerStep { penalties, dry, temperature, top_k, top_p, min_p };

// No default may own memory: GCC 12 destroys a nested aggregate's members twice if a later initializer throws.
struct GenerateOptions {
    Sampling sampling = {};
    /// Reasoning counts too. When empty, the model's own limit applies, if it has one; `no_token_limit` lifts that.
    std::optional<int> max_tokens = {};
    /// Strings that end the answer. They are not part of it, and are not looked for in the reasoning.
    std::vector<std::string> stop = {};
    /// Tokens of reasoning after which the think block is closed for the model. 0 turns thinking off.
    std::optional<int> reasoning_budget = {};
    /// Never sample an end token.
    bool ignore_eos = false;
    /// Check drafts, several tokens in a step. The text is the same either way.
    bool speculate = true;
    /// Take a think block out of the text. When off, all that the model writes is answer.
    bool split_reasoning = true;
    /// The tools that the model may call, as in ChatOptions. chat() offers them; their schemas type the arguments.
    std::vector<std::string> tools = {};
    /// End after this many calls. 0 is no limit, and without `tools` leaves calls as text.
    int max_tool_calls = 0;
    /// Report each token's log-probability, and those of this many likeliest tokens.
    std::optional<int> logprobs = {};
    /// For requests of several users. Only those with the same salt share the KV cache, and only whole messages and
    /// pages of it. Requests without one count as a single user's, and share any prefix among themselves.
    std::optional<std::string> cache_salt = {};
    /// When off, the request neither reads the KV cache nor leaves anything in it.
    bool cache_prompt = true;
    /// Called, as pieces are, after each step that computed part of the prompt.
    std::function<void(const PrefillProgress&)> on_prefill = {};
    /// Added to these tokens' logits. Minus infinity bans one.
    std::map<Token, float> logit_bias = {};
    /// For several answers to one prompt: each choice draws differently from the same seed. Submitted together, they
    /// share one prefill and its pages.
    int choice = 0;
    /// Report the prompt's log-probabilities too, as `logprobs` says. The whole prompt is computed, even if cached.
    bool prompt_logprobs = false;
    /// Binds the answer, and never the reasoning. Compile it with the same `tools`.
    std::optional<Grammar> grammar = {};
    /// For suggestions of code: end at a new line, empty or not, that is indented by fewer spaces and tabs than this.
    int min_indent = 0;
    /// Likewise: end at the first line end that comes this long after the first token. 0 is no limit.
    int soft_limit_ms = 0;
    /// For choices without `cache_prompt`: requests that point to the same object, of any type, share a cache of their
    /// own until that object is destroyed.
    std::shared_ptr<const void> cache_group = {};
    DryOptions dry = {};
    /// Another order, with each step at most once. One that is left out is off. `logit_bias` and a grammar come first.
    std::optional<std::vector<SamplerStep>> samplers = {};
};

struct TokenLogprob {
    Token token = 0;
    float logprob = 0;  ///< The natural logarithm of the model's own probability, before any sampling setting.
};

/// A generated token. One that the reasoning budget forced counts as certain.
struct ScoredToken : TokenLogprob {
    std::vector<TokenLogprob> likeliest = {};  ///< By falling probability.
};

/// A tool call's name, or more of its arguments. A call that then breaks off goes to the text, and not to the result.
struct ToolCallPiece {
    int index = 0;     ///< Counts the calls that have begun.
    std::string name;  ///< Only in a call's first piece.
    std::string arguments;
};

/// Whole UTF-8 characters, valid during the callback.
struct Piece {
    std::string_view text;
    bool is_reasoning = false;
    std::span<const ScoredToken> logprobs = {};   ///< Of the tokens since the last piece, if asked for.
    std::optional<ToolCallPiece> tool_call = {};  ///< With one, `text` is empty.
};
using PieceCallback = std::function<void(const Piece&)>;

enum class FinishReason { stop, length, cancelled, error };

struct Timings {
    double first_token_ms = 0;  ///< From submission.
    double prefill_tokens_per_s = 0;
    double decode_tokens_per_s = 0;
};

struct Result {
    std::string text;
    std::string reasoning;
    std::vector<ToolCall> tool_calls;
    std::vector<Token> tokens;          ///< The generated ids, without the end token.
    std::vector<ScoredToken> logprobs;  ///< One for each of `tokens`, if asked for.
    int prompt_tokens = 0;
    int cached_tokens = 0;      ///< Prompt tokens that were already in the KV cache.
    int reasoning_tokens = 0;   ///< Generated tokens that the model wrote inside its think block.
    int speculated_tokens = 0;  ///< Generated tokens that needed no step of their own.
    FinishReason finish_reason = FinishReason::stop;
    std::optional<Error> error;  ///< Set with FinishReason::error. The blocking calls throw it instead.
    Timings timings;
    std::vector<std::vector<float>> vectors;        ///< From embed(): one of length 1 for each text.
    std::vector<float> scores;                      ///< From rerank(): each document's relevance, from 0 to 1.
    std::vector<ScoredToken> prompt_logprobs = {};  ///< From the prompt's second token on, if asked for.
    std::string stop_string = {};                   ///< The one of `stop` that ended the answer, if one did.
    std::optional<ScoredToken> end_token = {};      ///< If the model ended the answer; scored as `logprobs` says.
};

using RequestId = std::uint64_t;

struct Finished {
    RequestId id = 0;
    Result result;
};

struct EngineStatus {
    int running = 0;
    int waiting = 0;
    int used_tokens = 0;            ///< Room in the KV cache that running requests hold, in whole pages.
    std::uint64_t preemptions = 0;  ///< How often a request gave up its pages because the cache was full.
};

struct OperationTime {
    std::string_view name;  ///< "attention", "gate_up", ... All that runs on GPUs is "gpu".
    double seconds = 0;
};

/// Receives the raw logits [vocabulary rows] that follow the token at `position`.
using LogitsCallback = std::function<void(int position, std::span<const float> logits)>;

class Task;

/// A KV cache and the threads or stream that fill it. A prefix that is still cached is reused.
/// Use an engine from one thread at a time; only cancel() and stop tokens may come from others.
/// Callbacks run on the calling thread.
class QWENRT_API Engine {
public:
    explicit Engine(Model model, const EngineOptions& options = {});
    Engine(Engine&&) noexcept;
    Engine& operator=(Engine&&) noexcept;
    ~Engine();

    /// Answers a conversation. A stop request takes effect within a layer or two, and returns the text so far.
    Result chat(const std::vector<Message>& messages, const GenerateOptions& options = {},
                const PieceCallback& on_piece = {}, const std::stop_token& stop = {});
    /// Continues `prompt`.
    Result generate(std::vector<Token> prompt, const GenerateOptions& options = {}, const PieceCallback& on_piece = {},
                    const std::stop_token& stop = {});

    /// Queues a request for step(). Throws context_full if the prompt leaves no room for an answer.
    RequestId submit(std::vector<Token> prompt, const GenerateOptions& options = {}, PieceCallback on_piece = {});
    /// Runs one batch over the running requests, and returns those that ended.
    std::vector<Finished> step(const std::stop_token& stop = {});
    /// The request comes back from step() as cancelled. An id that has ended is ignored.
    void cancel(RequestId id);
    /// Whether every submitted request has come back from step().
    [[nodiscard]] bool idle() const;
    [[nodiscard]] EngineStatus status() const;

    /// Reports the logits of every position from `first` on, in order. Throws numerical on a non-finite one.
    void score(std::span<const Token> tokens, int first, const LogitsCallback& on_logits,
               const std::stop_token& stop = {});

    /// A vector for each text: its last token's state after the final norm. Control tokens in a text stay text.
    /// All texts are checked before any runs, and one beyond the context throws context_full. A stop throws cancelled.
    Result embed(const std::vector<std::string>& texts, const EmbedOptions& options = {},
                 const std::stop_token& stop = {});
    /// The same for tokens, to which nothing is added.
    Result embed_tokens(std::vector<std::vector<Token>> texts, const EmbedOptions& options = {},
                        const std::stop_token& stop = {});
    /// A score for each document, in their own order. It checks and throws as embed() does.
    Result rerank(std::string_view query, const std::vector<std::string>& documents, const RerankOptions& options = {},
                  const std::stop_token& stop = {});

    /// Measures what the engine's threads can do at best, reading the weights 12 times. Empty if a GPU takes part.
    [[nodiscard]] std::optional<Ceilings> measure_ceilings() const;

    /// Forgets the prefixes that no running request uses.
    void clear_cache();
    [[nodiscard]] const Model& model() const;
    /// The time spent in each operation since the engine was made. The list always has the same entries.
    [[nodiscard]] std::vector<OperationTime> profile() const;

private:
    friend class AsyncEngine;
    RequestId submit_task(std::unique_ptr<Task> task);

    struct Impl;
    std::unique_ptr<Impl> impl_;
};

}  // namespace qwenrt
