// From generated tokens to the text that a caller sees.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/reasoning_splitter.h"
#include "core/text/stop_matcher.h"
#include "core/text/tool_call_splitter.h"
#include "qwenrt/engine.h"
#include "tokenizer/stream_decoder.h"

namespace qwenrt {

// Whether a prompt ends with the opening of a think block. A tag that a message mentions is followed by more.
bool opens_reasoning(const Tokenizer& tokenizer, std::span<const Token> prompt);

// Bytes become whole characters, these are split into reasoning, tool calls and answer, and a stop string ends the
// answer.
class OutputParser {
public:
    // `tokenizer` must outlive the reply.
    OutputParser(const Tokenizer& tokenizer, const GenerateOptions& options, bool reasoning_opened);

    void append(ScoredToken token);
    // For when we, and not the model, cut the text short: half a character is then no fault to show.
    void drop_unfinished_character() { decoder_ = {}; }
    // Releases all text that was held back.
    void finish();
    // Hands over the text that is new since the last call.
    void stream(const PieceCallback& on_piece);
    void move_into(Result& result);

    [[nodiscard]] bool in_reasoning() const { return splitter_.in_reasoning(); }
    // Whether a stop string, or the last tool call allowed, has ended the reply.
    [[nodiscard]] bool is_complete() const { return met_stop_token_ || stops_.matched() || calls_.full(); }

private:
    [[nodiscard]] bool is_tag(std::string_view bytes) const;
    void add(std::string text);
    void add(const ReasoningSplitter::Parts& parts);

    const Tokenizer& tokenizer_;
    bool splits_reasoning_;
    bool keeps_logprobs_;
    StreamDecoder decoder_;
    ReasoningSplitter splitter_;
    ToolCallSplitter calls_;
    StopMatcher stops_;
    bool met_stop_token_ = false;  // a control token, which is no part of the text, that a stop string spells
    std::string reasoning_;
    std::string answer_;
    std::vector<ScoredToken> logprobs_;
    std::size_t streamed_reasoning_ = 0;  // bytes
    std::size_t streamed_answer_ = 0;
    std::size_t streamed_logprobs_ = 0;
};

}  // namespace qwenrt
