#include "cpu/cpu_backend.h"

#include <utility>

#include "core/backend/column_order.h"
#include "cpu/attention_runner.h"
#include "cpu/ceilings.h"
#include "cpu/dispatch.h"
#include "cpu/executor.h"
#include "cpu/packed_linear.h"

namespace qwenrt::cpu {
namespace {

class CpuBackend final : public Backend {
public:
    CpuBackend(const DeviceShape& shape, Rope rope, const Kernels& kernels, int threads)
        : shape_(shape), rope_(std::move(rope)), kernels_(kernels), threads_(threads) {}

    std::unique_ptr<Linear> load(const LinearSource& source) override {
        ThreadPool pool(threads_);
        return pack_linear(source, weights_, pool);
    }

    std::unique_ptr<Linear> share(const Linear& owner, const LinearSource& source) override {
        auto linear = std::make_unique<HostLinear>(static_cast<const HostLinear&>(owner));
        linear->outputs = linear->parts.front().shape.rows = source.parts.front().shape.rows;
        linear->norm = ordered_norm(source);
        return linear;
    }

    std::unique_ptr<AttentionWeights> load_attention(const AttentionSource& source) override {
        return std::make_unique<HostAttention>(source);
    }

    std::unique_ptr<DeltaNetWeights> load_delta_net(const DeltaNetSource& source) override {
        return std::make_unique<HostDeltaNet>(source);
    }

    [[nodiscard]] std::unique_ptr<Executor> make_executor(int threads) const override {
        return cpu::make_executor(shape_, rope_, kernels_, threads);
    }

    [[nodiscard]] std::unique_ptr<Executor> make_executor_beside(Executor& other, int threads) const override {
        return cpu::make_executor(shape_, rope_, kernels_, threads, &other);
    }

    [[nodiscard]] std::optional<Ceilings> measure_ceilings(std::span<const Linear* const> weights,
                                                           int threads) const override {
        return cpu::measure_ceilings(weights, kernels_, threads);
    }

private:
    DeviceShape shape_;
    Rope rope_;
    Kernels kernels_;
    int threads_;
    PageArena weights_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const DeviceShape& shape, const Rope& rope, const Kernels& kernels, int threads) {
    return std::make_unique<CpuBackend>(shape, rope, kernels, threads);
}

std::unique_ptr<Backend> make_backend(const DeviceShape& shape, const Rope& rope, Isa isa, int threads) {
    return make_backend(shape, rope, kernels_for(isa), threads);
}

Footprint footprint() {
    return {[](const MatrixShape& matrix) -> std::uint64_t { return packed_bytes(matrix); }, executor_scratch_bytes};
}

}  // namespace qwenrt::cpu
