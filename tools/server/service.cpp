#include "server/service.h"

#include <malloc.h>

#include <algorithm>
#include <utility>

#include "common/model_loading.h"

namespace qwenrt::tools {
namespace {

// Enough rows for the CPU's products to run near their best, and a step of a few decode steps' time.
constexpr int prefill_rows_per_thread = 16;
constexpr int gpu_prefill_rows = 512;

int default_prefill_chunk(const Plan& plan, int threads) {
    const auto holds_layers = [](const DevicePlan& device) { return device.name == "cpu" && device.layers > 0; };
    if (plan.streams_prompts || std::ranges::none_of(plan.devices, holds_layers)) return gpu_prefill_rows;
    return prefill_rows_per_thread * (threads > 0 ? threads : default_threads());
}

ApiError shutting_down() { return {503, "shutting_down", "the server is shutting down"}; }

}  // namespace

void Totals::add(const Result& result) {
    ++finished.at(static_cast<std::size_t>(result.finish_reason));
    prompt_tokens += result.prompt_tokens;
    cached_tokens += result.cached_tokens;
    generated_tokens += result.tokens.size();
    const double seconds = result.timings.first_token_ms / 1000;
    if (seconds == 0) return;
    ++first_tokens.at(std::ranges::lower_bound(first_token_bounds, seconds) - first_token_bounds.begin());
    first_token_seconds += seconds;
}

void Service::run(const std::stop_token& stop, const std::function<void()>& on_ready) {
    std::exception_ptr thrown;
    try {
        path_ = locate_model(settings_.model, stop);
        stamp_ = stamp_model(path_);
        if (settings_.lazy_load) {
            Model::inspect(path_);  // a wrong path should fail now
            const std::scoped_lock lock(mutex_);
            status_.state = ServiceState::unloaded;
        } else {
            load(stop);
        }
        on_ready();
        work(stop);
    } catch (const std::exception&) {
        if (!stop.stop_requested()) thrown = std::current_exception();
    }
    end_all(ServiceState::stopped, shutting_down());
    if (thrown) std::rethrow_exception(thrown);
}

ServiceStatus Service::status() const {
    const std::scoped_lock lock(mutex_);
    ServiceStatus status = status_;
    status.waiting = std::max(static_cast<int>(jobs_.size()) - status.running, 0);
    return status;
}

void Service::work(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
        try {
            work_once(stop);
        } catch (const std::bad_alloc&) {
            shed_requests();
        } catch (const Error& error) {
            if (error.code() != ErrorCode::out_of_memory) throw;
            shed_requests();
        }
    }
}

void Service::work_once(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    const bool may_unload = settings_.idle_unload && engine_ && jobs_.empty();
    if (has_work() && !engine_) {
        status_.state = ServiceState::loading;
        lock.unlock();
        load_for_jobs(stop);
    } else if (has_work()) {
        for (const std::shared_ptr<Job>& job : std::vector(jobs_)) {
            if (job->prompt) submit(job);
        }
        lock.unlock();
        step(stop);
    } else if (!may_unload) {
        changed_.wait(lock, stop, [&, jobs = jobs_.size()] { return has_work() || jobs_.size() != jobs; });
    } else if (const auto deadline = last_used_ + *settings_.idle_unload; Clock::now() < deadline) {
        changed_.wait_until(lock, stop, deadline, [&] { return has_work(); });
    } else {
        unload(lock);
    }
}

// Their memory is what lets the server go on.
void Service::shed_requests() { end_all(engine_ ? ServiceState::ready : ServiceState::unloaded, out_of_memory_); }

bool Service::has_work() const {
    if (!engine_) return !jobs_.empty();
    return !engine_->idle() || std::ranges::any_of(jobs_, [](const auto& job) { return job->prompt.has_value(); });
}

void Service::load(const std::stop_token& stop) {
    const Model model = load_model(path_, settings_.model, stop);
    if (ModelStamp stamp = stamp_model(path_); stamp != stamp_) {
        notice("warning: {} has changed on disk, so another model may now answer as {}", path_.string(),
               settings_.model_name);
        stamp_ = std::move(stamp);
    }
    const int chunk =
        settings_.prefill_chunk.value_or(default_prefill_chunk(model.plan(), settings_.model.options.threads));
    Engine engine(model, {.prefill_chunk = chunk});

    const std::scoped_lock lock(mutex_);
    engine_ = std::move(engine);
    text_ = {model.tokenizer(), model.chat_template(), model.plan().context};
    last_used_ = Clock::now();
    status_.state = ServiceState::ready;
    status_.plan = model.plan();
    ++status_.totals.loads;
    for (const std::shared_ptr<Job>& job : jobs_) job->wake.set();
}

// The memory or the file may be back for the next request.
void Service::load_for_jobs(const std::stop_token& stop) {
    try {
        load(stop);
    } catch (const Error& error) {
        if (error.code() == ErrorCode::cancelled) throw;
        notice("warning: {}", error.what());
        end_all(ServiceState::unloaded, {503, "model_not_loaded", error.what()});
    }
}

void Service::unload(std::unique_lock<std::mutex>& lock) {
    std::optional<Engine> engine = std::exchange(engine_, std::nullopt);
    text_.reset();
    lock.unlock();
    engine.reset();
    malloc_trim(0);
    notice("unloaded the model after {} s without a request", settings_.idle_unload->count());
    lock.lock();
    status_.state = ServiceState::unloaded;
    status_.plan = {};
}

void Service::submit(const std::shared_ptr<Job>& job) {
    const auto pass_on = [this, job](const Piece& piece) {
        const std::scoped_lock lock(mutex_);
        job->update.deltas.push_back({std::string(piece.text),
                                      piece.is_reasoning,
                                      {piece.logprobs.begin(), piece.logprobs.end()},
                                      piece.tool_call});
        job->wake.set();
    };
    try {
        job->id =
            engine_->submit(*std::exchange(job->prompt, {}), job->options, job->streams ? pass_on : PieceCallback{});
    } catch (const Error& error) {
        end(job, ApiError::from(error));
    }
}

void Service::step(const std::stop_token& stop) {
    const std::uint64_t earlier_preemptions = engine_->status().preemptions;
    std::vector<Finished> finished = engine_->step(stop);
    for (const auto& [id, result] : finished) {
        if (result.error) notice("warning: {}", result.error->what());
    }

    const EngineStatus now = engine_->status();
    const std::scoped_lock lock(mutex_);
    status_.running = now.running;
    status_.used_tokens = now.used_tokens;
    status_.totals.preemptions += now.preemptions - earlier_preemptions;
    for (Finished& one : finished) {
        status_.totals.add(one.result);
        const auto place = std::ranges::find(jobs_, std::optional(one.id), &Job::id);
        if (place == jobs_.end()) continue;
        const std::shared_ptr<Job> job = *place;
        end(job, one.result.error ? std::optional(ApiError::from(*one.result.error)) : std::nullopt);
        job->update.result = std::move(one.result);
    }
}

void Service::cancel(const Job& job) noexcept {
    try {
        if (job.id) engine_->cancel(*job.id);
    } catch (const Error&) {
        return;  // with no memory to cancel it, it runs to its end
    }
}

void Service::end(const std::shared_ptr<Job>& job, std::optional<ApiError> error) {
    job->error = std::move(error);
    job->wake.set();
    std::erase(jobs_, job);
    last_used_ = Clock::now();
}

void Service::end_all(ServiceState state, const ApiError& error) {
    const std::scoped_lock lock(mutex_);
    status_.state = state;
    while (!jobs_.empty()) {
        const std::shared_ptr<Job> job = jobs_.back();
        cancel(*job);
        end(job, error);
    }
}

Service::Generation::Generation(Service& service, int socket) : service_(service), socket_(socket) {
    const std::scoped_lock lock(service.mutex_);
    if (service.status_.state == ServiceState::stopped) throw shutting_down();
    if (std::ssize(service.jobs_) >= service.settings_.max_requests()) {
        throw ApiError(503, "queue_full",
                       fmt::format("the queue is full, with {} requests (--max-queue); try again later",
                                   service.settings_.max_queue));
    }
    service.jobs_.push_back(job_);
    service.changed_.notify_one();
}

Service::Generation::~Generation() {
    const std::scoped_lock lock(service_.mutex_);
    if (std::ranges::count(service_.jobs_, job_) == 0) return;
    service_.cancel(*job_);
    service_.end(job_);
    service_.changed_.notify_one();
}

std::optional<PromptEncoder> Service::Generation::await_model(Deadline deadline) {
    const auto lock = await([&] { return service_.text_.has_value(); }, deadline);
    return service_.text_;
}

void Service::Generation::start(std::vector<Token> prompt, GenerateOptions options, bool streams) {
    const std::scoped_lock lock(service_.mutex_);
    job_->prompt = std::move(prompt);
    job_->options = std::move(options);
    job_->streams = streams;
    service_.changed_.notify_one();
}

Update Service::Generation::await_update(Deadline deadline) {
    const auto lock = await([&] { return !job_->update.deltas.empty() || job_->update.result; }, deadline);
    return std::exchange(job_->update, {});
}

std::unique_lock<std::mutex> Service::Generation::await(const std::function<bool()>& is_ready, Deadline deadline) {
    while (true) {
        job_->wake.clear();
        std::unique_lock lock(service_.mutex_);
        if (job_->error) throw ApiError(*job_->error);
        const Clock::time_point now = Clock::now();
        if (is_ready() || (deadline && now >= *deadline)) return lock;
        lock.unlock();
        // 499 is what nginx logs for this.
        if (job_->wake.wait_beside(socket_, POLLRDHUP, deadline ? milliseconds_in(*deadline - now) : -1))
            throw ApiError(499, "client_closed", "the client has left");
    }
}

}  // namespace qwenrt::tools
