#include "server/model_host.h"

#include <malloc.h>
#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "common/model_loading.h"
#include "qwenrt/output.h"
#include "server/api_error.h"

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

// Differs when a model's files do. One that is moved into place may have the same size and time, but not the inode.
std::string stamp_model(const std::filesystem::path& model, const ModelFlags& flags) {
    std::string stamp;
    for (const std::filesystem::path& path : input_files(model, flags)) {
        struct stat file {};
        if (stat(path.c_str(), &file) != 0) continue;
        stamp += fmt::format("{} {} {} {}.{}\n", path.string(), file.st_ino, file.st_size, file.st_mtim.tv_sec,
                             file.st_mtim.tv_nsec);
    }
    return stamp;
}

ApiError shutting_down() { return {503, "shutting_down", "the server is shutting down"}; }

}  // namespace

void ModelHost::run(const std::stop_token& stop, const std::function<void()>& on_ready) {
    std::exception_ptr thrown;
    try {
        path_ = locate_model(settings_.model, stop);
        flags_ = with_drafts(settings_.model, stop);
        hide_folder_of(path_);
        hide_folder_of(flags_.options.draft_model);
        hide_folder_of(flags_.options.chat_template_file);
        for (const LoraAdapter& adapter : flags_.options.lora) hide_folder_of(adapter.path);
        stamp_ = stamp_model(path_, flags_);
        if (settings_.lazy_load) {
            Model::inspect(path_);  // a wrong path should fail now
            if (const auto& file = flags_.options.chat_template_file; !file.empty()) ChatTemplate::load(path_, file);
            if (flags_.options.speculate && !flags_.options.draft_model.empty())
                Model::inspect(flags_.options.draft_model);
            const std::scoped_lock lock(mutex_);
            state_ = HostState::unloaded;
        } else {
            load(stop);
        }
        on_ready();
        while (!stop.stop_requested()) work_once(stop);
    } catch (const std::exception&) {
        if (!stop.stop_requested()) thrown = std::current_exception();
    }
    end_leases(HostState::stopped, std::make_exception_ptr(shutting_down()));
    if (thrown) std::rethrow_exception(thrown);
}

HostStatus ModelHost::status() const {
    const std::scoped_lock lock(mutex_);
    HostStatus status{.state = state_, .loads = loads_};
    if (engine_) {
        status.plan = engine_->model().plan();
        status.engine = engine_->status();
    }
    status.engine.waiting = std::max(taken_slots() - status.engine.running, 0);
    status.engine.preemptions += earlier_preemptions_;
    return status;
}

void ModelHost::work_once(const std::stop_token& stop) try {
    const auto is_wanted = [&] { return !engine_ && !leases_.empty(); };
    const auto is_idle = [&] { return settings_.idle_unload && engine_ && leases_.empty(); };
    std::unique_lock lock(mutex_);
    if (!changed_.wait(lock, stop, [&] { return is_wanted() || is_idle(); })) return;
    if (is_wanted()) {
        state_ = HostState::loading;
        lock.unlock();
        load_for_leases(stop);
    } else if (const auto deadline = last_used_ + *settings_.idle_unload; Clock::now() < deadline) {
        changed_.wait_until(lock, stop, deadline, [&] { return !is_idle(); });
    } else {
        unload(lock);
    }
} catch (const std::bad_alloc&) {
    end_leases(HostState::unloaded, std::current_exception());
}

void ModelHost::load(const std::stop_token& stop) {
    const Model model = load_model(path_, flags_, stop);
    if (std::string stamp = stamp_model(path_, flags_); stamp != stamp_) {
        notice("warning: {} has changed on disk, so another model may now answer as {}", path_.string(),
               settings_.model_name);
        stamp_ = std::move(stamp);
    }
    const int chunk =
        settings_.prefill_chunk.value_or(default_prefill_chunk(model.plan(), settings_.model.options.threads));
    AsyncEngine engine(model, {.prefill_chunk = chunk});

    const std::scoped_lock lock(mutex_);
    engine_ = std::move(engine);
    last_used_ = Clock::now();
    state_ = HostState::ready;
    ++loads_;
    for (const Lease* lease : leases_) lease->wake_.set();
}

// The memory or the file may be back for the next request.
void ModelHost::load_for_leases(const std::stop_token& stop) {
    try {
        load(stop);
    } catch (const Error& error) {
        if (error.code() == ErrorCode::cancelled) throw;
        notice("warning: {}", error.what());
        end_leases(HostState::unloaded,
                   std::make_exception_ptr(ApiError(503, "model_not_loaded", public_message(error))));
    }
}

void ModelHost::unload(std::unique_lock<std::mutex>& lock) {
    earlier_preemptions_ += engine_->status().preemptions;
    std::optional<AsyncEngine> engine = std::exchange(engine_, std::nullopt);
    lock.unlock();
    engine.reset();
    malloc_trim(0);
    notice("unloaded the model after {} s without a request", settings_.idle_unload->count());
    lock.lock();
    state_ = HostState::unloaded;
}

void ModelHost::end_leases(HostState state, const std::exception_ptr& error) {
    const std::scoped_lock lock(mutex_);
    state_ = state;
    for (Lease* lease : std::exchange(leases_, {})) {
        lease->error_ = error;
        lease->wake_.set();
    }
}

int ModelHost::taken_slots() const {
    int slots = 0;
    for (const Lease* lease : leases_) slots += lease->slots_;
    return slots;
}

ModelHost::Lease::Lease(ModelHost& host, const Wake& wake) : host_(host), wake_(wake) {
    const std::scoped_lock lock(host.mutex_);
    if (host.state_ == HostState::stopped) throw shutting_down();
    if (host.taken_slots() >= host.settings_.max_requests()) {
        throw ApiError(503, "queue_full",
                       fmt::format("the queue is full, with {} requests (--max-queue); try again later",
                                   host.settings_.max_queue));
    }
    host.leases_.insert(this);
    if (!host.engine_) host.changed_.notify_one();
}

ModelHost::Lease::~Lease() {
    const std::scoped_lock lock(host_.mutex_);
    host_.leases_.erase(this);
    host_.last_used_ = Clock::now();
    if (host_.leases_.empty()) host_.changed_.notify_one();
}

std::size_t ModelHost::Lease::resize(std::size_t wanted) {
    const std::scoped_lock lock(host_.mutex_);
    const int open_to_it = host_.settings_.max_requests() - host_.taken_slots() + slots_;
    const int share = std::min(host_.settings_.model.options.parallel, open_to_it) / 2;
    // Answers that have begun keep their slots.
    slots_ = static_cast<int>(std::min<std::size_t>(wanted, std::max(share, slots_)));
    return slots_;
}

AsyncEngine* ModelHost::Lease::engine() const {
    const std::scoped_lock lock(host_.mutex_);
    if (error_) std::rethrow_exception(error_);
    return host_.engine_ ? &*host_.engine_ : nullptr;
}

}  // namespace qwenrt::tools
