// Where an engine's time goes.
#pragma once

#include <array>
#include <chrono>
#include <string_view>
#include <utility>
#include <vector>

#include "core/backend/ops.h"
#include "qwenrt/engine.h"

namespace qwenrt {

enum class Activity { embedding, qkv, attention, delta_net, output, gate_up, down, experts, head, gpu, sampling };

inline Activity activity_of(const Op& op) {
    if (std::holds_alternative<RouterOp>(op) || std::holds_alternative<ExpertsOp>(op)) return Activity::experts;
    if (std::holds_alternative<DeltaNetOp>(op)) return Activity::delta_net;
    const auto* linear = std::get_if<LinearOp>(&op);
    if (linear == nullptr) return std::holds_alternative<EmbedOp>(op) ? Activity::embedding : Activity::attention;
    if (linear->out == Buffer::residual) return linear->in == Buffer::heads ? Activity::output : Activity::down;
    if (linear->out == Buffer::qkv) return Activity::qkv;
    return linear->out == Buffer::intermediate ? Activity::gate_up : Activity::head;
}

class Profiler {
public:
    void start() { last_ = std::chrono::steady_clock::now(); }

    // Counts the time since the last call.
    void lap(Activity activity) {
        const auto now = std::chrono::steady_clock::now();
        const std::chrono::duration<double> time = now - std::exchange(last_, now);
        totals_[static_cast<std::size_t>(activity)].seconds += time.count();
    }

    [[nodiscard]] std::vector<OperationTime> totals() const { return {totals_.begin(), totals_.end()}; }

private:
    std::array<OperationTime, 11> totals_{{{"embedding"},
                                           {"qkv"},
                                           {"attention"},
                                           {"delta_net"},
                                           {"output"},
                                           {"gate_up"},
                                           {"down"},
                                           {"experts"},
                                           {"head"},
                                           {"gpu"},
                                           {"sampling"}}};
    std::chrono::steady_clock::time_point last_;
};

}  // namespace qwenrt
