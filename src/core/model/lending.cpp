#include "core/model/lending.h"

#include <algorithm>
#include <cmath>

namespace qwenrt {

int least_lent_rows(TensorType type, int threads, std::optional<double> bus_bytes_per_s) {
    constexpr double usual_bus = 16e9;  // a laptop's: eight lanes of PCI Express 4
    constexpr double bus_efficiency = 0.7;
    // Fewer take the CPU little longer than reading the weights, which no bus beats.
    constexpr int fewest = 16;
    const TypeTraits& layout = traits(type);
    const double weights_per_s = threads * (layout.quantized() ? 100e9 : 40e9);
    const double carried_per_s =
        bus_bytes_per_s.value_or(usual_bus) * bus_efficiency * layout.block / layout.block_bytes;
    return std::max(fewest, static_cast<int>(std::ceil(weights_per_s / carried_per_s)));
}

Batch rows_of_kind(const Batch& batch, RowKind kind) {
    Batch part;
    for (Segment segment : batch.segments) {
        if (segment.kind != kind) continue;
        const auto first = batch.tokens.begin() + segment.first_row;
        segment.first_row = part.rows();
        part.segments.push_back(segment);
        part.tokens.insert(part.tokens.end(), first, first + segment.rows);
    }
    return part;
}

}  // namespace qwenrt
