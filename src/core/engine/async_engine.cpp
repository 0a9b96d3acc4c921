// The thread that steps an Engine, and the requests that other threads leave for it.
#include "qwenrt/async_engine.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "core/base/boundary.h"
#include "core/base/fail.h"
#include "core/engine/channel.h"
#include "core/engine/embedding.h"
#include "core/engine/prompt.h"

namespace qwenrt {

constexpr Action serve_streams{.verb = "run the engine"};

struct Stream::Impl {
    explicit Impl(std::function<void()> on_ready) : channel(std::make_shared<Channel>(std::move(on_ready))) {}
    Impl(const Impl&) = delete;
    Impl& operator=(const Impl&) = delete;
    ~Impl() { channel->close(); }

    std::shared_ptr<Channel> channel;
};

class AsyncEngine::Impl {
public:
    Impl(Model model, const EngineOptions& options)
        : model_(std::move(model)),
          engine_(model_, options),
          thread_([this](const std::stop_token& stop) { run(stop); }) {}

    // A generation is made on the engine's thread, from `prompt` and `options`; any other task comes ready.
    struct Work {
        std::vector<Token> prompt = {};
        GenerateOptions options = {};
        std::unique_ptr<Task> task = {};
    };

    Stream enqueue(Work work, StreamOptions stream) {
        auto reader = std::make_unique<Stream::Impl>(std::move(stream.on_ready));
        const std::scoped_lock lock(mutex_);
        // An `on_ready` may get here during the last step.
        if (thread_.get_stop_token().stop_requested()) fail(ErrorCode::cancelled, "the engine is being destroyed");
        Request& request = inbox_[inbox_.size()];
        request.channel = reader->channel;
        request.work = std::move(work);
        request.result_only = stream.result_only;
        ++status_.waiting;
        arrived_.notify_one();
        return Stream(std::move(reader));
    }

    Stream enqueue_pooled(const auto& make_inputs, bool has_callback, StreamOptions stream) {
        return at_boundary(serve_streams, [&] {
            if (has_callback) {
                fail(ErrorCode::invalid_argument,
                     "an AsyncEngine calls neither on_vector nor on_score; read the result");
            }
            auto task = std::make_unique<Embedding>(model_, make_inputs());  // apart: see GenerateOptions on GCC 12
            return enqueue({.task = std::move(task)}, std::move(stream));
        });
    }

    [[nodiscard]] EngineStatus status() const {
        const std::scoped_lock lock(mutex_);
        return status_;
    }

    [[nodiscard]] const Model& model() const { return model_; }

private:
    using Clock = std::chrono::steady_clock;

    // Runs on the thread that cancels, so that it can cut a step short.
    struct Cancel {
        Impl& self;
        RequestId id;

        void operator()() const noexcept {
            try {
                self.engine_.cancel(id);
            } catch (const Error&) {
                self.missed_cancel_ = true;
            }
        }
    };

    struct Request {
        std::shared_ptr<Channel> channel;
        Work work;
        bool result_only = false;
        Clock::time_point arrival = Clock::now();
        std::chrono::duration<double, std::milli> time_in_inbox{};
        std::optional<std::stop_callback<Cancel>> on_cancel;
    };
    // A request's node moves from the inbox to the admitted ones, which cannot fail.
    using Requests = std::map<RequestId, Request>;

    void run(const std::stop_token& stop) {
        while (await_work(stop)) {
            admit_all();
            step(stop);
        }
        admit_all();
        for (auto& [id, request] : admitted_) request.channel->cancel();
        step({});
        fail_all(no_memory_left);  // nothing else keeps a cancelled request from coming back
    }

    bool await_work(const std::stop_token& stop) {
        std::unique_lock lock(mutex_);
        arrived_.wait(lock, stop, [&] { return !inbox_.empty() || !admitted_.empty(); });
        return !stop.stop_requested();
    }

    void admit_all() {
        std::unique_lock lock(mutex_);
        Requests arrivals = std::exchange(inbox_, {});
        lock.unlock();
        while (!arrivals.empty()) {
            Requests::node_type node = arrivals.extract(arrivals.begin());
            try {
                node.key() = admit(node.mapped());
                admitted_.insert(std::move(node));
            } catch (const Error& error) {
                lock.lock();
                --status_.waiting;
                lock.unlock();
                node.mapped().channel->fail(error);  // NOLINT(bugprone-use-after-move): only admit() throws
            }
        }
    }

    RequestId admit(Request& request) {
        Channel& channel = *request.channel;
        auto& [prompt, options, task] = request.work;
        PieceCallback on_piece;
        if (!request.result_only) {
            on_piece = [&channel](const Piece& piece) { channel.send(piece); };
            options.on_prefill = [&channel](const PrefillProgress& progress) { channel.send(progress); };
        }
        request.time_in_inbox = Clock::now() - request.arrival;
        const RequestId id = task ? engine_.submit_task(std::move(task))
                                  : engine_.submit(std::move(prompt), options, std::move(on_piece));
        request.on_cancel.emplace(channel.cancellation(), Cancel{*this, id});
        return id;
    }

    void step(const std::stop_token& stop) {
        if (missed_cancel_.exchange(false)) {
            for (auto& [id, request] : admitted_) {
                if (request.channel->cancellation().stop_requested()) Cancel{*this, id}();
            }
        }
        try {
            std::vector<Finished> finished = engine_.step(stop);
            publish_status();  // first, so that whoever reads a result sees it counted
            for (Finished& one : finished) deliver(one);
        } catch (const Error& error) {
            fail_all(error);
            // They leave the engine only in a step that works, which may take until some memory is free again.
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
        }
    }

    void publish_status() {
        const std::scoped_lock lock(mutex_);
        status_ = engine_.status();
        status_.waiting += static_cast<int>(inbox_.size());
    }

    void deliver(Finished& finished) {
        const Requests::node_type node = admitted_.extract(finished.id);
        double& first_token_ms = finished.result.timings.first_token_ms;
        if (first_token_ms > 0) first_token_ms += node.mapped().time_in_inbox.count();
        node.mapped().channel->send(std::move(finished.result));
    }

    void fail_all(const Error& error) {
        for (auto& [id, request] : admitted_) request.channel->fail(error);
    }

    const Model model_;
    Engine engine_;
    std::atomic<bool> missed_cancel_ = false;  // for lack of memory
    Requests admitted_;                        // by their ids in the engine, until they come back from it

    mutable std::mutex mutex_;  // for the next three
    std::condition_variable_any arrived_;
    Requests inbox_;  // in order of arrival
    EngineStatus status_;

    std::jthread thread_;  // last, so that it ends first
};

Stream::Stream(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;

Update Stream::next(const std::stop_token& stop) {
    return at_boundary(serve_streams, [&] { return impl_->channel->next(stop); });
}

std::optional<Update> Stream::poll() { return impl_->channel->poll(); }

void Stream::cancel() noexcept { impl_->channel->cancel(); }

AsyncEngine::AsyncEngine(Model model, const EngineOptions& options)
    : impl_(at_boundary(serve_streams, [&] { return std::make_unique<Impl>(std::move(model), options); })) {}

AsyncEngine::AsyncEngine(AsyncEngine&&) noexcept = default;
AsyncEngine& AsyncEngine::operator=(AsyncEngine&&) noexcept = default;
AsyncEngine::~AsyncEngine() = default;

Stream AsyncEngine::chat(const std::vector<Message>& messages, const GenerateOptions& options, StreamOptions stream) {
    return submit(at_boundary(serve_streams, [&] { return encode_chat(model(), messages, options); }), options,
                  std::move(stream));
}

Stream AsyncEngine::submit(std::vector<Token> prompt, const GenerateOptions& options, StreamOptions stream) {
    return at_boundary(serve_streams, [&] {
        check_prompt(prompt);
        if (options.on_prefill) {
            fail(ErrorCode::invalid_argument, "an AsyncEngine does not call on_prefill; read Update::prefill instead");
        }
        return impl_->enqueue({std::move(prompt), options}, std::move(stream));
    });
}

void AsyncEngine::check_prompt(std::span<const Token> prompt) const {
    at_boundary(serve_streams, [&] {
        check_tokens(model(), prompt);
        check_room_for_answer(model(), prompt);
    });
}

Stream AsyncEngine::embed(const std::vector<std::string>& texts, const EmbedOptions& options, StreamOptions stream) {
    return impl_->enqueue_pooled([&] { return texts_to_embed(model(), texts, options); }, options.on_vector != nullptr,
                                 std::move(stream));
}

Stream AsyncEngine::embed_tokens(std::vector<std::vector<Token>> texts, const EmbedOptions& options,
                                 StreamOptions stream) {
    return impl_->enqueue_pooled([&] { return tokens_to_embed(model(), std::move(texts), options); },
                                 options.on_vector != nullptr, std::move(stream));
}

Stream AsyncEngine::rerank(std::string_view query, const std::vector<std::string>& documents,
                           const RerankOptions& options, StreamOptions stream) {
    return impl_->enqueue_pooled([&] { return documents_to_rerank(model(), query, documents, options); },
                                 options.on_score != nullptr, std::move(stream));
}

EngineStatus AsyncEngine::status() const { return impl_->status(); }

const Model& AsyncEngine::model() const { return impl_->model(); }

}  // namespace qwenrt
