// The public face of a Runner: blocking calls, and what may and may not cross the library's boundary.
#include "qwenrt/engine.h"

#include <utility>

#include "core/base/boundary.h"
#include "core/base/fail.h"
#include "core/devices/backends.h"
#include "core/engine/embedding.h"
#include "core/engine/generation.h"
#include "core/engine/prompt.h"
#include "core/engine/runner.h"
#include "core/engine/scoring.h"
#include "core/model/config/generation_defaults.h"

namespace qwenrt {
namespace {

// Marks an engine as being inside a call that runs callbacks.
class Busy {
public:
    explicit Busy(bool& flag) : flag_(flag) {
        if (std::exchange(flag, true)) {
            fail(ErrorCode::invalid_argument, "a callback cannot run the engine that called it; use submit() there");
        }
    }
    Busy(const Busy&) = delete;
    Busy& operator=(const Busy&) = delete;
    ~Busy() { flag_ = false; }

private:
    bool& flag_;
};

void check(const EngineOptions& options) {
    if (options.threads < 0 || options.threads > max_threads) {
        fail(ErrorCode::invalid_argument, "threads is {}, but must be from 0 (the model's setting) to {}",
             options.threads, max_threads);
    }
    if (options.parallel < 0) {
        fail(ErrorCode::invalid_argument, "parallel is {}, but must be 0 (the model's setting) or more",
             options.parallel);
    }
    if (options.prefill_chunk < 0) {
        fail(ErrorCode::invalid_argument, "prefill_chunk is {}, but must be 0 (the whole batch) or more",
             options.prefill_chunk);
    }
}

}  // namespace

std::optional<int> reasoning_budget_for(std::string_view effort) {
    constexpr std::pair<std::string_view, int> budgets[] = {
        {"none", 0}, {"minimal", 256}, {"low", 1024}, {"medium", 4096}};
    for (const auto& [name, budget] : budgets) {
        if (name == effort) return budget;
    }
    if (effort == "high" || effort == "xhigh" || effort == "max") return std::nullopt;
    fail(ErrorCode::invalid_argument,
         "the reasoning effort is {}, but must be none, minimal, low, medium, high, xhigh or max", excerpt(effort));
}

struct Engine::Impl {
    Impl(Model model, const EngineOptions& options) : runner(std::move(model), options) {}

    [[nodiscard]] std::unique_ptr<Task> generation(std::vector<Token> prompt, const GenerateOptions& options,
                                                   PieceCallback on_piece) const {
        const Model& model = runner.model();
        require_head(model);
        return std::make_unique<Generation>(model, std::move(prompt), with_model_defaults(options, model.info()),
                                            std::move(on_piece));
    }

    Result run(std::unique_ptr<Task> task, const std::stop_token& stop) {
        const Busy marked(busy);
        Result result = runner.run_to_end(std::move(task), stop);
        if (result.error) throw Error(*result.error);
        return result;
    }

    Result run_pooled(const auto& make_inputs, const std::stop_token& stop) {
        return at_boundary(run_engine, [&] {
            Result result = run(std::make_unique<Embedding>(runner.model(), make_inputs()), stop);
            if (result.finish_reason == FinishReason::cancelled) fail(ErrorCode::cancelled, "the work was stopped");
            return result;
        });
    }

    Runner runner;
    bool busy = false;
};

Engine::Engine(Model model, const EngineOptions& options) {
    at_boundary(run_engine, [&] {
        check(options);
        impl_ = std::make_unique<Impl>(std::move(model), options);
    });
}

Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;
Engine::~Engine() = default;

Result Engine::chat(const std::vector<Message>& messages, const GenerateOptions& options, const PieceCallback& on_piece,
                    const std::stop_token& stop) {
    const auto encode = [&] { return encode_chat(model(), messages, options); };
    return generate(at_boundary(run_engine, encode), options, on_piece, stop);
}

Result Engine::generate(std::vector<Token> prompt, const GenerateOptions& options, const PieceCallback& on_piece,
                        const std::stop_token& stop) {
    return at_boundary(run_engine,
                       [&] { return impl_->run(impl_->generation(std::move(prompt), options, on_piece), stop); });
}

RequestId Engine::submit(std::vector<Token> prompt, const GenerateOptions& options, PieceCallback on_piece) {
    return at_boundary(run_engine, [&] {
        return impl_->runner.requests().add(impl_->generation(std::move(prompt), options, std::move(on_piece)));
    });
}

RequestId Engine::submit_task(std::unique_ptr<Task> task) {
    return at_boundary(run_engine, [&] { return impl_->runner.requests().add(std::move(task)); });
}

std::vector<Finished> Engine::step(const std::stop_token& stop) {
    return at_boundary(run_engine, [&] {
        const Busy busy(impl_->busy);
        impl_->runner.step(stop);
        return impl_->runner.requests().take_results();
    });
}

void Engine::cancel(RequestId id) {
    at_boundary(run_engine, [&] { impl_->runner.requests().cancel(id); });
}

bool Engine::idle() const { return impl_->runner.requests().empty(); }

EngineStatus Engine::status() const { return impl_->runner.status(); }

void Engine::score(std::span<const Token> tokens, int first, const LogitsCallback& on_logits,
                   const std::stop_token& stop) {
    at_boundary(run_engine, [&] {
        require_head(model());
        const Result result = impl_->run(std::make_unique<Scoring>(model(), tokens, first, on_logits), stop);
        if (result.finish_reason == FinishReason::cancelled) fail(ErrorCode::cancelled, "scoring was stopped");
    });
}

Result Engine::embed(const std::vector<std::string>& texts, const EmbedOptions& options, const std::stop_token& stop) {
    return impl_->run_pooled([&] { return texts_to_embed(model(), texts, options); }, stop);
}

Result Engine::embed_tokens(std::vector<std::vector<Token>> texts, const EmbedOptions& options,
                            const std::stop_token& stop) {
    return impl_->run_pooled([&] { return tokens_to_embed(model(), std::move(texts), options); }, stop);
}

Result Engine::rerank(std::string_view query, const std::vector<std::string>& documents, const RerankOptions& options,
                      const std::stop_token& stop) {
    return impl_->run_pooled([&] { return documents_to_rerank(model(), query, documents, options); }, stop);
}

void Engine::clear_cache() { impl_->runner.clear_cache(); }

std::vector<OperationTime> Engine::profile() const {
    return at_boundary(run_engine, [&] { return impl_->runner.transformer().profile(); });
}

std::optional<Ceilings> Engine::measure_ceilings() const {
    return at_boundary(run_engine, [&] { return impl_->runner.transformer().measure_ceilings(); });
}

const Model& Engine::model() const { return impl_->runner.model(); }

}  // namespace qwenrt
