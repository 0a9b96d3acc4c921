// From generated tokens to the text that a caller sees.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/line_limits.h"
#include "core/text/reasoning_splitter.h"
#include "core/text/stop_matcher.h"
#include "core/text/tool_call_splitter.h"
#include "core/text/trailing_calls.h"
#include "qwenrt/engine.h"
#include "tokenizer/stream_decoder.h"

namespace qwenrt {

// The form in which the template has the model write its calls.
CallForm taught_form(const ChatTemplate::Impl& chat);

// Whether a prompt ends inside a think block: with its tag, or in an assistant's turn that begins with it. A tag that a
// message mentions is neither.
bool opens_reasoning(const Tokenizer& tokenizer, std::span<const Token> prompt);

// Whether the assistant's turn has a think block already, and has left it, as where a template turns thinking off.
bool closes_reasoning(const Tokenizer& tokenizer, std::span<const Token> prompt);

// Whether the assistant has said nothing yet, not even an empty think block.
bool begins_reply(const Tokenizer& tokenizer, std::span<const Token> prompt);

// Bytes become whole characters, these are split into reasoning, tool calls and answer, and a stop string ends the
// answer.
class OutputParser {
public:
    // `chat` must outlive the reply.
    OutputParser(const ChatTemplate& chat, const GenerateOptions& options, bool reasoning_opened);
    OutputParser(const OutputParser&) = delete;
    OutputParser& operator=(const OutputParser&) = delete;

    void append(ScoredToken token);
    // Under a grammar, the answer is exactly what is appended from the first such call on.
    void begin_answer(bool trimmed = false);
    // For when we, and not the model, cut the text short: half a character is then no fault to show.
    void drop_unfinished_character() { decoder_ = {}; }
    // Releases all text that was held back. Only a reply that the model ended itself has its last call repaired.
    void finish(bool model_ended);
    // Hands over the text that is new since the last call.
    void stream(const PieceCallback& on_piece);
    void move_into(Result& result);

    [[nodiscard]] bool in_reasoning() const { return splitter_.in_reasoning(); }
    // Whether the reply would be left with neither an answer nor a call if it ended here.
    [[nodiscard]] bool lacks_answer() const { return in_reasoning() && !trailing_calls_.found(); }
    // Whether a stop string, or the last tool call allowed, has ended the reply.
    [[nodiscard]] bool is_complete() const { return !stop_token_.empty() || stops_.matched() || calls_.full(); }
    [[nodiscard]] bool reached_line_limit() const { return lines_.reached(); }

private:
    [[nodiscard]] bool is_tag(std::string_view bytes) const;
    void add(std::string text);
    void add(const ReasoningSplitter::Parts& parts);

    const Tokenizer& tokenizer_;
    bool splits_reasoning_;
    bool keeps_logprobs_;
    bool awaits_answer_;
    StreamDecoder decoder_;
    ReasoningSplitter splitter_;
    ToolSchemas tools_;
    TrailingCalls trailing_calls_;
    ToolCallSplitter calls_;
    StopMatcher stops_;
    LineLimits lines_;
    std::string stop_token_;  // a special token, which is no part of the text, that a stop string spells
    std::string reasoning_;
    std::string answer_;
    std::vector<ScoredToken> logprobs_;
    std::size_t streamed_reasoning_ = 0;  // bytes
    std::size_t streamed_answer_ = 0;
    std::size_t streamed_logprobs_ = 0;
};

}  // namespace qwenrt
