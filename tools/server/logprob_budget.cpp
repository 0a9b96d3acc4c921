#include "server/logprob_budget.h"

#include <algorithm>
#include <atomic>

#include "server/api_error.h"

namespace qwenrt::tools {
namespace {

constexpr std::size_t most_held_logprobs = std::size_t{1} << 22;
constexpr std::size_t unbudgeted_logprobs = std::size_t{1} << 14;

std::atomic<std::size_t> budgeted_logprobs = 0;

}  // namespace

std::size_t count_logprobs(std::span<const ScoredToken> tokens) {
    std::size_t count = 0;
    for (const ScoredToken& token : tokens) count += 1 + token.likeliest.size();
    return count;
}

void check_logprob_count(const Work& work, int context) {
    const GenerateOptions& options = work.options;
    if (!options.logprobs || work.answers() == 1) return;
    std::size_t tokens = 0;
    for (const std::vector<Token>& prompt : work.prompts) {
        const int length = static_cast<int>(prompt.size());
        tokens += std::min(options.max_tokens.value_or(context), context - length);
        if (options.prompt_logprobs) tokens += length;
    }
    const std::size_t count = work.choices * tokens * (*options.logprobs + 1);
    if (count <= most_held_logprobs) return;
    throw ApiError(400, "invalid_value",
                   fmt::format("{} answers could come to {} log-probabilities, and the limit is {}; ask for fewer "
                               "answers or alternatives, or set a lower max_tokens",
                               work.answers(), count, most_held_logprobs),
                   "logprobs");
}

LogprobShare::~LogprobShare() { budgeted_logprobs -= taken_; }

void LogprobShare::add(const Result& result, std::size_t choices) {
    held_ += count_logprobs(result.logprobs) + choices * count_logprobs(result.prompt_logprobs);
    if (held_ <= unbudgeted_logprobs) return;
    const std::size_t others = budgeted_logprobs.fetch_add(held_ - taken_) - taken_;
    taken_ = held_;
    if (others == 0 || others + held_ <= most_held_logprobs) return;
    throw ApiError(503, "overloaded", "other responses hold too many log-probabilities; try again later");
}

}  // namespace qwenrt::tools
