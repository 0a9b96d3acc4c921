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
    do {
        if (const AsyncEngine* engine = lease_->engine()) return &engine->model();
    } while (await(deadline));
    return nullptr;
}

void Job::check() {
    std::ignore = lease_->engine();
    wait(0);
}

void Job::start(Work work) {
    work_ = std::move(work);
    submit_more();
}

void Job::start_single(const Submit& submit) {
    streams_.emplace(0, submit(*lease_->engine(), {.result_only = true, .on_ready = [this] { wake_.set(); }}));
}

std::vector<Job::News> Job::await_news(Deadline deadline) {
    std::vector<News> news;
    news.reserve(streams_.size());  // a result that is taken must not be lost
    do {
        std::ignore = lease_->engine();  // throws once the server ends its requests
        for (auto next = streams_.begin(); next != streams_.end();) {
            const std::size_t index = next->first;
            std::optional<Update> update = (next++)->second.poll();
            if (!update || (!update->result && update->deltas.empty())) continue;
            if (update->result) finish(index, *update->result);
            news.push_back({index, std::move(*update)});
        }
    } while (news.empty() && await(deadline));
    if (streams_.size() < places_) submit_more();
    return news;
}

// Waits until there may be news. False if the deadline has passed.
bool Job::await(Deadline deadline) {
    const Clock::time_point now = Clock::now();
    if (deadline && now >= *deadline) return false;
    wait(deadline ? milliseconds_in(*deadline - now) : -1);
    return true;
}

void Job::wait(int milliseconds) {
    if (peer_.leaves_before(wake_, milliseconds)) {
        throw ApiError(499, "client_closed", "the client has left");  // nginx's status for this
    }
    wake_.clear();
}

// Each answer in the engine has a place in the queue. The others wait here, and then line up behind later requests.
void Job::submit_more() {
    const std::size_t left = work_.answers() - submitted_ + streams_.size();
    if (left == 0) return lease_.reset();
    for (places_ = lease_->resize(left); streams_.size() < places_; ++submitted_) {
        work_.options.choice = static_cast<int>(submitted_ % work_.choices);
        StreamOptions stream{.result_only = !work_.streams, .on_ready = [this] { wake_.set(); }};
        const std::vector<Token>& prompt = work_.prompts[submitted_ / work_.choices];
        streams_.emplace(submitted_, lease_->engine()->submit(prompt, work_.options, std::move(stream)));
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
