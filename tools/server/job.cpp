#include "server/job.h"

#include <utility>

#include "common/console.h"
#include "server/api_error.h"

namespace qwenrt::tools {

Job::~Job() {
    if (stream_) stream_->cancel();
    while (stream_) {
        if (const Update update = stream_->next(); update.result) finish(*update.result);
    }
}

const Model* Job::await_model(Deadline deadline) {
    do {
        if (const AsyncEngine* engine = lease_->engine()) return &engine->model();
    } while (await(deadline));
    return nullptr;
}

void Job::start(std::vector<Token> prompt, const GenerateOptions& options, bool streams) {
    StreamOptions stream{.result_only = !streams, .on_ready = [this] { wake_.set(); }};
    stream_ = lease_->engine()->submit(std::move(prompt), options, std::move(stream));
}

Update Job::await_update(Deadline deadline) {
    do {
        std::ignore = lease_->engine();  // throws once the server ends its requests
        Update update = stream_->poll().value_or(Update());
        if (update.result) finish(*update.result);
        if (update.result && update.result->error) {
            const Error& error = *update.result->error;
            if (ApiError::from(error).status() >= 500) notice("warning: {}", error.what());
            throw Error(error);
        }
        if (update.result || !update.deltas.empty()) return update;
    } while (await(deadline));
    return {};
}

// Waits until there may be news. False if the deadline has passed.
bool Job::await(Deadline deadline) {
    const Clock::time_point now = Clock::now();
    if (deadline && now >= *deadline) return false;
    if (peer_.leaves_before(wake_, deadline ? milliseconds_in(*deadline - now) : -1)) {
        throw ApiError(499, "client_closed", "the client has left");  // nginx's status for this
    }
    wake_.clear();
    return true;
}

void Job::finish(const Result& result) {
    metrics_.count(result);
    stream_.reset();
    lease_.reset();
}

}  // namespace qwenrt::tools
