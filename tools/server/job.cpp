#include "server/job.h"

#include <utility>

#include "common/console.h"
#include "server/api_error.h"

namespace qwenrt::tools {

Job::~Job() {
    for (auto& [index, stream] : streams_) stream.cancel();
    for (auto& [index, stream] : streams_) {
        Update update;
        while (!update.result) update = stream.next();
        metrics_.count(*update.result);
    }
}

const Model* Job::await_model(Deadline deadline) {
    return await_until([&] { return lease_->engine() != nullptr; }, deadline) ? &lease_->engine()->model() : nullptr;
}

bool Job::await_until(const std::function<bool()>& is_ready, Deadline deadline) {
    do {
        std::ignore = lease_->engine();  // throws once the server ends its requests
        if (is_ready()) return true;
    } while (await(deadline));
    return false;
}

void Job::check_prompts(const Work& work) const {
    const std::size_t count = work.prompts.size();
    for (std::size_t index = 0; index < count; ++index) {
        try {
            lease_->engine()->check_prompt(work.prompts[index]);
        } catch (const Error& error) {
            if (count == 1) throw;
            throw Error(error.code(), fmt::format("prompt {} of {}: {}", index + 1, count, error.what()));
        }
    }
}

void Job::start(Work work) {
    work_ = std::move(work);
    scores_prompts_ = work_.options.prompt_logprobs;
    submit_more();
}

void Job::start_single(const Submit& submit) {
    streams_.emplace(0, submit(*lease_->engine(), {.result_only = true, .on_ready = [this] { wake_.set(); }}));
}

std::vector<Job::AnswerUpdate> Job::await_updates(Deadline deadline) {
    std::vector<AnswerUpdate> updates;
    updates.reserve(streams_.size());  // a result that is taken must not be lost
    const auto collect = [&] {
        for (auto next = streams_.begin(); next != streams_.end();) {
            const std::size_t index = next->first;
            std::optional<Update> update = (next++)->second.poll();
            if (update && !work_.reports_prefill) update->prefill.reset();
            if (!update || update->empty()) continue;
            if (update->result) finish(index, *update->result);
            updates.push_back({index, std::move(*update)});
        }
        return !updates.empty();
    };
    await_until(collect, deadline);
    if (streams_.size() < slots_) submit_more();
    return updates;
}

// Waits until there may be an update. False if the deadline has passed.
bool Job::await(Deadline deadline) {
    const Clock::time_point now = Clock::now();
    if (deadline && now >= *deadline) return false;
    if (peer_.leaves_before(wake_, deadline ? milliseconds_in(*deadline - now) : -1)) {
        throw ApiError(499, "client_closed", "the client has left");  // nginx's status for this
    }
    wake_.clear();
    return true;
}

// Each answer in the engine has a slot in the queue. The others wait here, and then line up behind later requests.
void Job::submit_more() {
    const std::size_t left = work_.answers() - submitted_ + streams_.size();
    if (left == 0) {
        work_ = {};
        return lease_.reset();
    }
    for (slots_ = lease_->resize(left); streams_.size() < slots_; ++submitted_) {
        GenerateOptions& options = work_.options;
        options.choice = static_cast<int>(submitted_ % work_.choices);
        options.prompt_logprobs = scores_prompts_ && options.choice == 0;
        if (options.choice == 0 && work_.choices > 1) options.cache_group = std::make_shared<char>();
        StreamOptions stream{.result_only = !work_.streams, .on_ready = [this] { wake_.set(); }};
        const std::vector<Token>& prompt = work_.prompts[submitted_ / work_.choices];
        streams_.emplace(submitted_, lease_->engine()->submit(prompt, options, std::move(stream)));
    }
}

void Job::finish(std::size_t index, const Result& result) {
    streams_.erase(index);
    metrics_.count(result);
    if (!result.error) return;
    if (ApiError::from(*result.error).status() >= 500) notice("warning: {}", result.error->what());
    throw Error(*result.error);
}

}  // namespace qwenrt::tools
