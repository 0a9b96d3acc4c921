// Where an engine's time goes.
#pragma once

#include <array>
#include <chrono>
#include <string_view>
#include <utility>
#include <vector>

#include "qwenrt/engine.h"

namespace qwenrt {

enum class Activity { embedding, qkv, attention, output, gate_up, down, head, gpu, sampling };

class Profiler {
public:
    // A GPU's operations run later than they are called, so its laps all count as Activity::gpu.
    void start(bool on_gpu) {
        on_gpu_ = on_gpu;
        last_ = std::chrono::steady_clock::now();
    }

    // Counts the time since the last call.
    void lap(Activity activity) {
        const auto now = std::chrono::steady_clock::now();
        const std::chrono::duration<double> time = now - std::exchange(last_, now);
        totals_[static_cast<std::size_t>(on_gpu_ ? Activity::gpu : activity)].seconds += time.count();
    }

    [[nodiscard]] std::vector<OperationTime> totals() const { return {totals_.begin(), totals_.end()}; }

private:
    std::array<OperationTime, 9> totals_{
        {{"embedding"}, {"qkv"}, {"attention"}, {"output"}, {"gate_up"}, {"down"}, {"head"}, {"gpu"}, {"sampling"}}};
    std::chrono::steady_clock::time_point last_;
    bool on_gpu_ = false;
};

}  // namespace qwenrt
