// What a GPU needs to run a prompt through layers that the CPU holds.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "cuda/kernels.h"
#include "cuda/runtime.h"
#include "cuda/scratch.h"
#include "cuda/weights.h"

namespace qwenrt::cuda {

// Linears cross the bus, as strips, while those before them multiply. Small ones have a lane of their own, so that the
// copy of a layer's largest need not wait for them to be taken.
class BorrowedWeights {
public:
    BorrowedWeights(const Queue& queue, const Stream& stream, const ScratchSizes& sizes);

    // Starts the copy, unless its lane is in use. Calls come in the order in which the weights will be taken.
    void request(const DeviceLinear& weights);
    // Valid for the launches until the next call, or through one that `keeps_last`, where both are small.
    Matrices take(const DeviceLinear& weights, bool keeps_last);

private:
    struct Lane {
        DeviceMemory strips;
        Event copied;
        Event converted;
        Stream copies;
        const DeviceLinear* requested = nullptr;
    };

    Lane& lane_of(const DeviceLinear& weights);

    const Queue& queue_;
    const Stream& stream_;
    DeviceMemory matrices_;
    std::size_t taken_bytes_ = 0;
    Lane large_;
    Lane small_;
};

// Hands out the matrices of a list of ops: a Linear's own, or borrowed ones.
class WeightSupply {
public:
    WeightSupply(const Queue& queue, const Stream& stream, const ScratchSizes& sizes);

    void begin_list() { coming_.clear(); }
    // Each op of the list, in order.
    void expect(const Op& op);
    // As BorrowedWeights::take().
    const Matrices& take(const DeviceLinear& weights, bool keeps_last = false);
    // After the launches that use the last ones: a copy from memory that is not pinned holds up the host.
    void request_ahead();

private:
    std::optional<BorrowedWeights> borrowed_;
    std::deque<const DeviceLinear*> coming_;  // borrowed ones only
    Matrices taken_;
};

// A layer's pages come to the GPU for its attention, and those that it wrote go back.
class BorrowedCache {
public:
    BorrowedCache(const DeviceShape& shape, const Queue& queue, const Stream& stream, const ScratchSizes& sizes);

    // When the stream is idle.
    void begin_step(const Batch& batch);
    [[nodiscard]] std::byte* pages() const { return cache_.data(); }

    // Before and after the attention's own launches.
    void fetch(const Attention& attention, const AttentionOp& op);
    void give_back(const Attention& attention, const AttentionOp& op);
    // Waits until the last layer's pages are in the host's cache.
    void finish();

private:
    [[nodiscard]] std::byte* staged_page(Page page) const { return staged_.data() + page * page_bytes_; }

    std::size_t page_bytes_;
    const Queue& queue_;
    const Stream& stream_;
    DeviceMemory cache_;
    PinnedMemory staged_;  // shaped as `cache_`, since pinning the host's own cache would commit all of it
    PinnedMemory lists_;
    Event returned_;
    std::span<const Page> old_pages_;  // with keys from before the step
    std::span<const Page> new_pages_;  // that the step writes
    std::optional<AttentionOp> returning_;
};

}  // namespace qwenrt::cuda
