#include "core/text/trailing_calls.h"

#include <algorithm>

namespace qwenrt {

TrailingCalls::TrailingCalls(bool looks_for_calls, const ToolSchemas& tools)
    : tools_(tools), splitter_(looks_for_calls ? any_number_of_calls : 0, tools, CallForm::unknown) {}

std::string TrailingCalls::push(std::string_view text) {
    std::string passed;
    for (const char byte : text) {
        held_ += byte;
        if (splitter_.push({&byte, 1}).empty()) continue;
        const std::size_t bytes = held_.size() - std::min(splitter_.held_bytes(), held_.size());
        passed.append(held_, 0, bytes);
        held_.erase(0, bytes);
    }
    return passed;
}

bool TrailingCalls::found() const {
    ToolCallSplitter trial(any_number_of_calls, tools_, CallForm::unknown);
    return trial.push(held_).empty() && trial.finish(/*repairs=*/true).empty() && !trial.calls().empty();
}

}  // namespace qwenrt
