#include "core/text/tool_call_splitter.h"

#include <algorithm>
#include <utility>

#include "core/text/json_call_reader.h"
#include "core/text/xml_call_reader.h"

namespace qwenrt {
namespace {

// What models put between the tags and a call: a code fence, the brackets and commas of a list, or a brace too many.
constexpr std::string_view opening_filler = " \t\r\n[`jsonJSON";
constexpr std::string_view closing_filler = " \t\r\n]`,}";

}  // namespace

ToolCallSplitter::ToolCallSplitter(int most, const ToolSchemas& tools, CallForm form, bool takes_untagged)
    : most_(most),
      tools_(tools),
      form_(tools.empty() ? CallForm::unknown : form),
      state_(most > 0 && takes_untagged && form_ == CallForm::json ? State::untagged : State::text),
      untagged_(tools) {}

std::string ToolCallSplitter::push(std::string_view text) {
    if (most_ == 0) return std::string(text);
    for (const char byte : text) advance(byte);
    if (state_ == State::text) {
        const std::string_view other_opening = form_ == CallForm::xml ? function_open : call_open;
        const auto before = [&](std::string_view tag) { return before_partial_tag(held_, tag).size(); };
        pass(std::min({before(call_open), before(other_opening), follows_call_ ? before(call_close) : held_.size()}));
    }
    return std::exchange(passed_, {});
}

std::string ToolCallSplitter::finish(bool repairs) {
    if (state_ == State::untagged) {
        for (const ToolCall& call : untagged_.finish(repairs)) {
            if (!full()) keep(call);
        }
        if (!calls_.empty()) held_.clear();
        reread_as_tagged();
    }
    if (state_ == State::call || state_ == State::closing) end_call(repairs, held_.size());
    state_ = State::text;
    pass(held_.size());
    if (calls_.empty()) passed_ += space_.take();
    return std::exchange(passed_, {});
}

void ToolCallSplitter::advance(char byte) {
    if (full()) return;
    held_ += byte;
    switch (state_) {
        case State::untagged:
            if (!untagged_.push(byte)) reread_as_tagged();
            break;
        case State::text:
            find_opening();
            break;
        case State::opening:
            if (is_one_of(byte, "{<")) return begin_call({&byte, 1}, /*is_tagged=*/true);
            if (!is_one_of(byte, opening_filler)) state_ = State::text;
            break;
        case State::call:
            if (reader_->push(byte)) return report(reader_->call());
            tag_ = held_.size() - reader_->refused_bytes();
            call_end_ = trim_end(std::string_view(held_).substr(0, tag_)).size();
            state_ = State::closing;
            [[fallthrough]];
        case State::closing:
            find_closing();
    }
}

void ToolCallSplitter::reread_as_tagged() {
    state_ = State::text;
    for (const char byte : std::exchange(held_, {})) advance(byte);
}

void ToolCallSplitter::find_opening() {
    if (held_.ends_with(call_open)) {
        open(call_open);
    } else if (form_ == CallForm::xml && held_.ends_with(function_open)) {
        // After prose, Qwen3-Coder often leaves out <tool_call>.
        open(function_open);
        begin_call(function_open, /*is_tagged=*/false);
    } else if (follows_call_ && held_.ends_with(call_close)) {
        pass(held_.size() - call_close.size());
        held_.clear();
        space_ = {};
    }
}

void ToolCallSplitter::open(std::string_view tag) {
    pass(held_.size() - tag.size());
    follows_call_ = false;
    state_ = State::opening;
}

void ToolCallSplitter::begin_call(std::string_view start, bool is_tagged) {
    if (start == "{") {
        reader_ = std::make_unique<JsonCallReader>(tools_);
    } else {
        reader_ = std::make_unique<XmlCallReader>(tools_, /*only_offered=*/!is_tagged);
    }
    for (const char byte : start) reader_->push(byte);
    reported_ = 0;
    follows_call_ = false;
    state_ = State::call;
}

void ToolCallSplitter::find_closing() {
    const std::string tag = held_.substr(tag_);
    const auto may_become = [&](std::string_view whole) { return whole != tag && whole.starts_with(tag); };
    if (may_become(call_close) || may_become(call_open) || may_become(function_open)) return;
    const bool nearly_whole = reader_->lacks_only_last_brace();
    if (tag.size() == 1 && is_one_of(tag.front(), closing_filler) &&
        (nearly_whole || reader_->finish(/*repairs=*/false))) {
        ++tag_;
    } else if (tag == call_close) {
        end_call(/*repairs=*/true, held_.size());
    } else if (tag == call_open) {
        end_call(/*repairs=*/true, tag_);
        if (!full()) open(call_open);
    } else if (tag == "{" || tag == function_open) {
        if (end_call(/*repairs=*/nearly_whole, tag_) && !full()) begin_call(tag, /*is_tagged=*/true);
    } else if (end_call(/*repairs=*/nearly_whole, call_end_) && !has_text_) {
        held_ = std::string(trim_start(held_));
    }
}

// If the call is whole, takes it and the first `bytes` that are held.
bool ToolCallSplitter::end_call(bool repairs, std::size_t bytes) {
    state_ = State::text;
    if (!reader_->finish(repairs)) return false;
    keep(reader_->call());
    held_.erase(0, full() ? held_.size() : bytes);
    return true;
}

// A call is announced only once its arguments begin: until then it may well be something else.
void ToolCallSplitter::report(const ToolCall& call) {
    if (call.name.empty() || call.arguments.size() == reported_) return;
    if (reported_ == 0) pieces_.push_back({begun_calls_++, call.name, ""});
    if (pieces_.empty() || !pieces_.back().name.empty()) pieces_.push_back({begun_calls_ - 1, "", ""});
    pieces_.back().arguments.append(call.arguments, std::exchange(reported_, call.arguments.size()));
}

void ToolCallSplitter::keep(const ToolCall& call) {
    report(call);
    reported_ = 0;
    calls_.push_back(call);
    follows_call_ = true;
    space_ = {};
}

void ToolCallSplitter::pass(std::size_t bytes) {
    const std::string text = space_.push(std::string_view(held_).substr(0, bytes));
    held_.erase(0, bytes);
    has_text_ = has_text_ || !text.empty();
    passed_ += text;
}

}  // namespace qwenrt
