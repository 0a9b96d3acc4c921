#pragma once

#include <cstdint>
#include <vector>

#include "core/backend/backend.h"
#include "cuda/packed_matrix.h"
#include "cuda/runtime.h"

namespace qwenrt::cuda {

struct DeviceLinear final : Linear {
    std::uint64_t id = 0;             // unlike an address, never used again
    std::vector<PackedMatrix> parts;  // neighbours of one type are joined, except a gate and what it gates
    Epilogue epilogue = Epilogue::store;
    DeviceMemory column_order;
    DeviceMemory norm;  // in that order
    float norm_epsilon = 0;
    DeviceMemory bias;
    std::vector<DeviceMemory> own_memory;  // of parts that the store's reserve had no room for

    [[nodiscard]] int columns() const { return parts.front().columns; }
};

// Packs and uploads weights.
class WeightStore {
public:
    WeightStore(const Hardware& hardware, std::uint64_t reserve_bytes, int threads);

    std::unique_ptr<DeviceLinear> load(const LinearSource& source);

private:
    std::byte* allocate(std::size_t bytes, DeviceLinear& owner);
    void upload(const MatrixSource& source, const PackedMatrix& target, int first_row) const;

    Hardware hardware_;
    int threads_;
    Stream stream_;
    DeviceMemory reserve_;
    std::size_t used_bytes_ = 0;
    std::uint64_t next_id_ = 1;
};

}  // namespace qwenrt::cuda
