#include "core/text/untagged_calls.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/text/whitespace.h"

namespace qwenrt {
namespace {

constexpr auto call_wrappers =
    std::to_array<std::string_view>({"", "```", "```json", "```JSON", "[", ",", "]", "```xml", "<tools>", "</tools>",
                                     "<function_call>", "</function_call>", call_close});

bool begins_wrapper(std::string_view text) {
    return std::ranges::any_of(call_wrappers, [&](std::string_view wrapper) { return wrapper.starts_with(text); });
}

bool is_wrapper(std::string_view text) { return std::ranges::count(call_wrappers, text) > 0; }

}  // namespace

bool UntaggedCalls::push(char byte) {
    if (reader_) {
        if (reader_->push(byte)) return reader_->call().name.empty() || tools_.has(reader_->call().name);
        if (!end_call(/*repairs=*/true)) return false;
    }
    if (!begins_wrapper(wrapper_ + byte)) {
        if (!is_wrapper(std::exchange(wrapper_, {}))) return false;
        if (byte == '{') return reader_.emplace(tools_).push(byte);
        if (is_one_of(byte, whitespace)) return true;
    }
    wrapper_ += byte;
    return begins_wrapper(wrapper_);
}

std::vector<ToolCall> UntaggedCalls::finish(bool repairs) {
    if ((reader_ && !end_call(repairs)) || !is_wrapper(wrapper_)) return {};
    return std::move(calls_);
}

// Without arguments, an object with a name is more likely data.
bool UntaggedCalls::end_call(bool repairs) {
    if (!reader_->finish(repairs) || !reader_->has_arguments() || !tools_.has(reader_->call().name)) return false;
    calls_.push_back(reader_->call());
    reader_.reset();
    return true;
}

}  // namespace qwenrt
