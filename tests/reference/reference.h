// What each operation of core/backend/backend.h means, in float64, with how far float32 kernels may be from it.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "core/backend/backend.h"
#include "reference/rounding.h"

namespace qwenrt::reference {

// Row-major. Each tolerance follows from the sizes of that element's own terms and float32's epsilon.
struct Expected {
    int columns = 0;
    std::vector<double> values;
    std::vector<double> tolerances;
};

// `before` is what the output held, for Epilogue::add. `arithmetic` has one entry for each part.
Expected linear(const LinearSource& source, std::span<const Arithmetic> arithmetic, std::span<const float> in,
                std::span<const float> before);

// The routed experts' weights, or the shared one's.
struct NetworksSource {
    LinearSource router, gate_up, down;
};

struct ExpertsSource {
    NetworksSource routed;
    std::optional<NetworksSource> shared;
    int used = 0;
    bool normalizes = false;
};

// Of one part of a product, which is the routed experts' own or an ordinary one.
using ExpertsArithmetic = std::function<Arithmetic(const LinearSource&, int part, bool is_routed)>;

// The residual after the op. Throws if a row's choice hangs on float32's rounding, since no result would be wrong then.
Expected experts(const ExpertsSource& source, const ExpertsArithmetic& arithmetic, std::span<const float> residual);

// `in` is a whole sequence.
Expected delta_net(const DeltaNetShape& shape, const DeltaNetSource& source, std::span<const float> in);

Expected embed(const MatrixSource& table, WeightRounding rounding, std::span<const Token> tokens);

std::vector<float> keep_output_rows(const Batch& batch, std::span<const float> rows);

Candidates candidates(std::span<const float> logits, const RowQuery& query);

// A paged KV cache, and attention over it. A cache type of F32 rounds nothing.
class Cache {
public:
    // `weights` has one entry for each layer.
    Cache(const DeviceShape& shape, Rope rope, std::vector<AttentionSource> weights);

    void write(int layer, const Batch& batch, std::span<const float> qkv);
    // After write() of the same batch.
    [[nodiscard]] Expected attend(int layer, const Batch& batch, std::span<const float> qkv, AttentionRounding decode,
                                  AttentionRounding prompt) const;
    void copy_page(Page from, Page to);

private:
    // Each [kv_heads, head_size]. An 8-bit key is mixed, and lacks its centre.
    struct Slot {
        Expected key;
        Expected centre;
        Expected value;
    };

    [[nodiscard]] std::size_t index(int layer, Page page, int position) const;

    DeviceShape shape_;
    Rope rope_;
    std::vector<AttentionSource> weights_;
    std::vector<Slot> slots_;  // [layers, pages, page_tokens]
};

}  // namespace qwenrt::reference
