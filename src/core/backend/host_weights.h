// A layer's weights as the CPU holds them, which a GPU may borrow.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "core/backend/backend.h"
#include "core/tensor/strips.h"

namespace qwenrt {

struct HostLinear final : Linear {
    [[nodiscard]] int columns() const { return parts.front().shape.columns; }

    std::vector<StripMatrix> parts;
    Epilogue epilogue = Epilogue::store;
    std::vector<int> column_order;
    std::vector<float> norm;  // in that order
    float norm_epsilon = 0;
    std::vector<float> bias;      // padded to whole strips
    std::span<std::byte> memory;  // of all parts; it shares no page with other memory
};

struct HostAttention final : AttentionWeights {
    explicit HostAttention(AttentionSource loaded) : source(std::move(loaded)) {}

    AttentionSource source;
};

struct HostDeltaNet final : DeltaNetWeights {
    explicit HostDeltaNet(DeltaNetSource loaded) : source(std::move(loaded)) {}

    DeltaNetSource source;
};

}  // namespace qwenrt
