#include "cuda/cuda_backend.h"

#include <mutex>

#include "cuda/attention.h"
#include "cuda/delta_net.h"
#include "cuda/executor.h"
#include "cuda/weights.h"

namespace qwenrt::cuda {
namespace {

class CudaBackend final : public Backend {
public:
    CudaBackend(const DeviceShape& shape, Rope rope, const Hardware& hardware, int threads, const Options& options)
        : shape_(shape),
          rope_(std::move(rope)),
          hardware_(hardware),
          options_(options),
          weights_(hardware, options.weight_bytes, threads),
          first_executor_(cuda::make_executor(shape_, rope_, hardware_, options_)) {}

    std::unique_ptr<Linear> load(const LinearSource& source) override {
        const DeviceScope scope(hardware_.ordinal);
        return weights_.load(source);
    }

    std::unique_ptr<Linear> share(const Linear& owner, const LinearSource& source) override {
        const DeviceScope scope(hardware_.ordinal);
        return weights_.share(static_cast<const DeviceLinear&>(owner), source);
    }

    std::unique_ptr<Linear> borrow(const HostLinear& weights) override {
        const DeviceScope scope(hardware_.ordinal);
        return weights_.borrow(weights);
    }

    std::unique_ptr<DeltaNetWeights> load_delta_net(const DeltaNetSource& source) override {
        const DeviceScope scope(hardware_.ordinal);
        return std::make_unique<DeviceDeltaNet>(source, ++mixers_loaded_, stream_);
    }

    std::unique_ptr<AttentionWeights> load_attention(const AttentionSource& source) override {
        const DeviceScope scope(hardware_.ordinal);
        return std::make_unique<DeviceAttention>(source, ++mixers_loaded_, stream_);
    }

    [[nodiscard]] std::unique_ptr<Executor> make_executor(int /*threads*/) const override {
        const std::lock_guard lock(mutex_);
        if (first_executor_) return std::move(first_executor_);
        return cuda::make_executor(shape_, rope_, hardware_, options_);
    }

private:
    DeviceShape shape_;
    Rope rope_;
    Hardware hardware_;
    Options options_;
    WeightStore weights_;
    Stream stream_;
    std::uint64_t mixers_loaded_ = 0;
    mutable std::mutex mutex_;
    // Made at once, so that a lack of memory shows while the model can still be planned again.
    mutable std::unique_ptr<Executor> first_executor_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const DeviceShape& shape, const Rope& rope, const Hardware& hardware, int threads,
                                      const Options& options) {
    const DeviceScope scope(hardware.ordinal);
    return std::make_unique<CudaBackend>(shape, rope, hardware, threads, options);
}

}  // namespace qwenrt::cuda
