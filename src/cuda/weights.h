#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/backend/host_weights.h"
#include "cuda/matrices.h"
#include "cuda/runtime.h"

namespace qwenrt::cuda {

struct DeviceLinear final : Linear {
    std::uint64_t id = 0;  // unlike an address, never used again
    std::vector<MatrixShape> parts;
    Matrices matrices;  // none if borrowed
    Epilogue epilogue = Epilogue::store;
    DeviceMemory column_order;
    DeviceMemory norm;  // in that order
    float norm_epsilon = 0;
    DeviceMemory bias;
    DeviceMemory own_memory;  // if the store's reserve had no room
    std::unique_ptr<DeviceLinear>
        float_tail;  // a last part that `parts` leaves out; both have the whole row's `outputs`

    const HostLinear* borrowed = nullptr;
    Pin pin;

    [[nodiscard]] int columns() const { return parts.front().columns; }
    [[nodiscard]] bool has_only(TensorType type) const;
    [[nodiscard]] bool is_all_quantized() const;
};

inline const DeviceLinear& on_device(const Linear* weights) { return static_cast<const DeviceLinear&>(*weights); }

// Packs and uploads weights.
class WeightStore {
public:
    WeightStore(const Hardware& hardware, std::uint64_t reserve_bytes, int threads);

    std::unique_ptr<DeviceLinear> load(const LinearSource& source);
    std::unique_ptr<DeviceLinear> share(const DeviceLinear& owner, const LinearSource& source);
    std::unique_ptr<DeviceLinear> borrow(const HostLinear& weights);

private:
    std::unique_ptr<DeviceLinear> load_with_float_tail(LinearSource source);
    // All but the matrices.
    std::unique_ptr<DeviceLinear> start(std::vector<MatrixShape> parts, Epilogue epilogue,
                                        const std::vector<int>& column_order, const std::vector<float>& norm,
                                        float norm_epsilon, const std::vector<float>& bias);
    std::byte* allocate(DeviceLinear& owner);
    void upload(const LinearSource& source, const DeviceLinear& target) const;

    Hardware hardware_;
    int threads_;
    Stream stream_;
    DeviceMemory reserve_;
    std::size_t used_bytes_ = 0;
    std::uint64_t next_id_ = 1;
};

}  // namespace qwenrt::cuda
