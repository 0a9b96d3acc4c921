#include "core/text/output_parser.h"

#include <string_view>
#include <utility>

#include "core/text/xml_call_reader.h"
#include "tokenizer/chat_template_impl.h"

namespace qwenrt {
namespace {

int most_calls(const GenerateOptions& options) {
    return options.max_tool_calls == 0 && !options.tools.empty() ? any_number_of_calls : options.max_tool_calls;
}

bool ends_with_think_tag(const Tokenizer& tokenizer, std::span<const Token> prompt) {
    std::string tail;  // without the whitespace at its end
    for (auto token = prompt.rbegin(); token != prompt.rend() && tail.size() < think_open.size(); ++token) {
        if (*token >= tokenizer.size()) return false;
        tail.insert(0, tokenizer.bytes(*token));
        tail.resize(trim_end(tail).size());
    }
    return tail.ends_with(think_open);
}

// The text after the last control token, less the assistant's name. Empty if no turn comes before it, since it is then
// the user's.
std::string last_turn(const Tokenizer& tokenizer, std::span<const Token> prompt) {
    constexpr std::string_view role = "assistant";
    for (std::size_t start = prompt.size(); start > 1 && prompt[start - 1] < tokenizer.size(); --start) {
        const std::string_view bytes = tokenizer.bytes(prompt[start - 1]);
        if (!tokenizer.is_control(prompt[start - 1]) || bytes == think_open || bytes == think_close) continue;
        std::string turn;
        for (const Token token : prompt.subspan(start)) turn += tokenizer.bytes(token);
        return turn.starts_with(role) ? turn.substr(role.size()) : turn;
    }
    return {};
}

// Qwen3's template writes an empty block of its own before the one that is continued.
bool leaves_block_open(std::string_view turn) {
    while (trim_start(turn).starts_with(think_open)) {
        const std::size_t close = turn.find(think_close);
        if (close == std::string_view::npos) return true;
        turn.remove_prefix(close + think_close.size());
    }
    return false;
}

}  // namespace

CallForm taught_form(const ChatTemplate::Impl& chat) {
    const auto& text = chat.text_with_tools ? chat.text_with_tools : chat.text;
    return text && text->find(function_open) != std::string::npos ? CallForm::xml : CallForm::json;
}

bool opens_reasoning(const Tokenizer& tokenizer, std::span<const Token> prompt) {
    return ends_with_think_tag(tokenizer, prompt) || leaves_block_open(last_turn(tokenizer, prompt));
}

bool closes_reasoning(const Tokenizer& tokenizer, std::span<const Token> prompt) {
    return trim_start(last_turn(tokenizer, prompt)).starts_with(think_open) && !opens_reasoning(tokenizer, prompt);
}

bool begins_reply(const Tokenizer& tokenizer, std::span<const Token> prompt) {
    return trim_start(last_turn(tokenizer, prompt)).empty();
}

OutputParser::OutputParser(const ChatTemplate& chat, const GenerateOptions& options, bool reasoning_opened)
    : tokenizer_(chat.impl().tokenizer),
      splits_reasoning_(options.split_reasoning),
      keeps_logprobs_(options.logprobs.has_value()),
      awaits_answer_(options.grammar.has_value()),
      splitter_(splits_reasoning_ && reasoning_opened),
      tools_(options.tools),
      // A grammar has checked neither the calls that end the reasoning nor those without tags.
      trailing_calls_(most_calls(options) > 0 && !options.grammar, tools_),
      calls_(most_calls(options), tools_, taught_form(chat.impl()), /*takes_untagged=*/!options.grammar),
      stops_(options.stop),
      lines_(options) {}

void OutputParser::append(ScoredToken token) {
    const std::string_view bytes = tokenizer_.bytes(token.token);
    if (is_tag(bytes) || !tokenizer_.is_special(token.token)) {
        add(decoder_.push(bytes));
    } else if (!in_reasoning() && stops_.has(bytes)) {
        stop_token_ = bytes;
    }
    if (keeps_logprobs_) logprobs_.push_back(std::move(token));
}

void OutputParser::begin_answer(bool trimmed) {
    if (!std::exchange(awaits_answer_, false)) return;
    drop_unfinished_character();
    splitter_.begin_answer(trimmed);
}

void OutputParser::finish(bool model_ended) {
    add(decoder_.finish());
    add(splitter_.finish());
    if (model_ended && trailing_calls_.found()) answer_ += stops_.push(calls_.push(trailing_calls_.take()));
    reasoning_ += trailing_calls_.take();
    answer_ += stops_.push(calls_.finish(model_ended));
    answer_ += stops_.finish();
    lines_.cut(answer_);
}

void OutputParser::stream(const PieceCallback& on_piece) {
    if (!on_piece) return;
    const auto fresh_logprobs = [&] {
        return std::span(logprobs_).subspan(std::exchange(streamed_logprobs_, logprobs_.size()));
    };
    const auto send = [&](std::string_view text, std::size_t& streamed, bool is_reasoning) {
        const std::string_view fresh = text.substr(std::exchange(streamed, text.size()));
        if (!fresh.empty()) on_piece({fresh, is_reasoning, fresh_logprobs()});
    };
    send(reasoning_, streamed_reasoning_, true);
    send(answer_, streamed_answer_, false);
    for (ToolCallPiece& piece : calls_.take_pieces()) {
        on_piece({.text = "", .logprobs = fresh_logprobs(), .tool_call = std::move(piece)});
    }
}

void OutputParser::move_into(Result& result) {
    result.reasoning = std::move(reasoning_);
    result.text = std::move(answer_);
    result.tool_calls = std::move(calls_.calls());
    result.logprobs = std::move(logprobs_);
    result.stop_string = std::move(stops_.matched() ? stops_.match() : stop_token_);
}

// Some vocabularies mark the tags as special tokens, which are otherwise left out.
bool OutputParser::is_tag(std::string_view bytes) const {
    if (calls_.looks_for(bytes)) return true;
    if (!splits_reasoning_) return bytes == think_open || bytes == think_close;
    return !splitter_.in_answer() && (bytes == think_close || (bytes == think_open && !in_reasoning()));
}

void OutputParser::add(std::string text) {
    add(splits_reasoning_ ? splitter_.push(text) : ReasoningSplitter::Parts{.answer = std::move(text)});
}

void OutputParser::add(const ReasoningSplitter::Parts& parts) {
    reasoning_ += trailing_calls_.push(parts.reasoning);
    if (!in_reasoning()) reasoning_ += trailing_calls_.take();
    if (!awaits_answer_) answer_ += stops_.push(calls_.push(parts.answer));
    lines_.cut(answer_);
}

}  // namespace qwenrt
