#include "core/text/output_parser.h"

#include <string_view>
#include <utility>

namespace qwenrt {

bool opens_reasoning(const Tokenizer& tokenizer, std::span<const Token> prompt) {
    std::string tail;  // without the whitespace at its end
    for (auto token = prompt.rbegin(); token != prompt.rend() && tail.size() < think_open.size(); ++token) {
        if (*token >= tokenizer.size()) return false;
        tail.insert(0, tokenizer.bytes(*token));
        tail.resize(trim_end(tail).size());
    }
    return tail.ends_with(think_open);
}

OutputParser::OutputParser(const Tokenizer& tokenizer, const GenerateOptions& options, bool reasoning_opened)
    : tokenizer_(tokenizer),
      splits_reasoning_(options.split_reasoning),
      keeps_logprobs_(options.logprobs.has_value()),
      splitter_(splits_reasoning_ && reasoning_opened),
      calls_(options.max_tool_calls),
      stops_(options.stop) {}

void OutputParser::append(ScoredToken token) {
    const std::string_view bytes = tokenizer_.bytes(token.token);
    if (is_tag(bytes) || !tokenizer_.is_control(token.token)) {
        add(decoder_.push(bytes));
    } else if (!in_reasoning() && stops_.has(bytes)) {
        met_stop_token_ = true;
    }
    if (keeps_logprobs_) logprobs_.push_back(std::move(token));
}

void OutputParser::finish() {
    add(decoder_.finish());
    add(splitter_.finish());
    answer_ += stops_.push(calls_.finish());
    answer_ += stops_.finish();
}

void OutputParser::stream(const PieceCallback& on_piece) {
    if (!on_piece) return;
    const auto send = [&](std::string_view text, std::size_t& streamed, bool is_reasoning) {
        const std::string_view fresh = text.substr(std::exchange(streamed, text.size()));
        if (fresh.empty()) return;
        on_piece(
            {fresh, is_reasoning, std::span(logprobs_).subspan(std::exchange(streamed_logprobs_, logprobs_.size()))});
    };
    send(reasoning_, streamed_reasoning_, true);
    send(answer_, streamed_answer_, false);
}

void OutputParser::move_into(Result& result) {
    result.reasoning = std::move(reasoning_);
    result.text = std::move(answer_);
    result.tool_calls = std::move(calls_.calls());
    result.logprobs = std::move(logprobs_);
}

// Some vocabularies mark the tags as control tokens, which are otherwise left out.
bool OutputParser::is_tag(std::string_view bytes) const {
    if (calls_.looks_for(bytes)) return true;
    if (!splits_reasoning_) return bytes == think_open || bytes == think_close;
    return !splitter_.in_answer() && bytes == (in_reasoning() ? think_close : think_open);
}

void OutputParser::add(std::string text) {
    add(splits_reasoning_ ? splitter_.push(text) : ReasoningSplitter::Parts{.answer = std::move(text)});
}

void OutputParser::add(const ReasoningSplitter::Parts& parts) {
    reasoning_ += parts.reasoning;
    answer_ += stops_.push(calls_.push(parts.answer));
}

}  // namespace qwenrt
