// Lets a test watch and disturb a loaded model's backend.
#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "core/model/loaded_model.h"

namespace qwenrt::test {

struct Spy {
    std::function<void(int layer)> after_attention = [](int) {};
    std::function<void()> after_delta_net = [] {};
    std::function<void(const Batch&, std::span<const RowResult>)> on_results = [](const Batch&, auto) {};
    int rows = 0;
    int linears = 0;
    int attentions = 0;
};

class SpyExecutor : public Executor {
public:
    SpyExecutor(std::unique_ptr<Executor> real, Spy& spy) : real_(std::move(real)), spy_(spy) {}

    void begin_step(const Batch& batch) override {
        spy_.rows += batch.rows();
        batch_ = &batch;
        real_->begin_step(batch);
    }
    bool run(std::span<const Op> ops, StepMonitor& monitor) override {
        Relay relay(spy_, monitor);
        return real_->run(ops, relay);
    }
    void write(Buffer buffer, std::span<const float> values) override { real_->write(buffer, values); }
    std::span<const float> read(Buffer buffer) override { return real_->read(buffer); }
    StageRows read_routed() override { return real_->read_routed(); }
    std::span<const RowResult> results() override {
        const std::span<const RowResult> found = real_->results();
        spy_.on_results(*batch_, found);
        return found;
    }
    void copy_page(Page from, Page to) override { real_->copy_page(from, to); }
    void copy_state(StateSlot from, StateSlot to) override { real_->copy_state(from, to); }

private:
    struct Relay : StepMonitor {
        Relay(Spy& watcher, StepMonitor& next) : spy(watcher), monitor(next) {}

        bool stop_requested() override { return monitor.stop_requested(); }
        void finished(const Op& op) override {
            if (std::holds_alternative<LinearOp>(op)) ++spy.linears;
            if (const auto* attention = std::get_if<AttentionOp>(&op)) {
                ++spy.attentions;
                spy.after_attention(attention->layer);
            }
            if (std::holds_alternative<DeltaNetOp>(op)) spy.after_delta_net();
            monitor.finished(op);
        }

        Spy& spy;
        StepMonitor& monitor;
    };

    std::unique_ptr<Executor> real_;
    Spy& spy_;
    const Batch* batch_ = nullptr;
};

class SpyBackend : public Backend {
public:
    SpyBackend(std::unique_ptr<Backend> real, Spy& spy) : real_(std::move(real)), spy_(spy) {}

    std::unique_ptr<Linear> load(const LinearSource& source) override { return real_->load(source); }
    std::unique_ptr<Linear> share(const Linear& owner, const LinearSource& source) override {
        return real_->share(owner, source);
    }
    std::unique_ptr<AttentionWeights> load_attention(const AttentionSource& source) override {
        return real_->load_attention(source);
    }
    std::unique_ptr<DeltaNetWeights> load_delta_net(const DeltaNetSource& source) override {
        return real_->load_delta_net(source);
    }
    [[nodiscard]] std::unique_ptr<Executor> make_executor(int threads) const override {
        return std::make_unique<SpyExecutor>(real_->make_executor(threads), spy_);
    }

private:
    std::unique_ptr<Backend> real_;
    Spy& spy_;
};

inline void watch(const Network& network, Spy& spy) {
    auto& backend = const_cast<LoadedDevice&>(network.devices.front()).backend;
    backend = std::make_unique<SpyBackend>(std::move(backend), spy);
}

inline Model watched(Model model, Spy& spy) {
    watch(model.impl().network, spy);
    return model;
}

}  // namespace qwenrt::test
