// What a device must do to run its blocks. The model is written once against this.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/backend/batch.h"
#include "core/backend/ops.h"
#include "core/backend/page_layout.h"
#include "core/tensor/tensor.h"
#include "qwenrt/device.h"

namespace qwenrt {

inline constexpr int max_head_size = 256;
inline constexpr int max_parts = 3;  // of a LinearSource

// Where each head's query and key pass through an RMSNorm.
enum class QkNorm { none, before_rope, after_rope };

// On a device that has only routers, `used` and `feed_forward` are 0.
struct ExpertShape {
    int count = 0;                // in a layer; 0 without experts
    int used = 0;                 // by one row
    int feed_forward = 0;         // of each; a multiple of 32
    int shared_feed_forward = 0;  // likewise; 0 without a shared expert

    [[nodiscard]] bool has_shared() const { return shared_feed_forward > 0; }
};

// Everything that sizes a device's memory, or that all its blocks share.
struct DeviceShape {
    int width = 0;         // a multiple of 32
    int feed_forward = 0;  // of the widest such block; a multiple of 32
    int heads = 0;
    int kv_heads = 0;   // divides `heads`
    int head_size = 0;  // a multiple of 32, up to max_head_size
    int vocabulary_rows = 0;
    int layers = 0;  // of the KV cache: one for each attention block
    int pages = 0;
    int max_rows = 0;
    int max_outputs = 0;  // 0 unless the device holds the head
    QkNorm qk_norm = QkNorm::none;
    TensorType key_cache = TensorType::f16;  // F16 or Q8_0
    TensorType value_cache = TensorType::f16;
    // Of the largest Linear that a GPU borrows, in either layout; 0 if it borrows none.
    std::uint64_t borrowed_bytes = 0;
    int context = std::numeric_limits<int>::max();  // most positions of one sequence
    ExpertShape experts = {};
    int stages = 1;  // runs of adjacent blocks: the lists of ops that a step has for the device
    bool gates_attention = false;
    DeltaNetShape delta_net = {};
    int states = 0;      // slots, each for one sequence in all of the device's DeltaNet layers
    int mtp_layers = 0;  // among `layers`

    // Of the model itself.
    [[nodiscard]] int mixers() const { return layers - mtp_layers + delta_net.layers; }
    [[nodiscard]] int sequence_pages() const { return std::min(pages, (context - 1) / page_tokens + 1); }
    [[nodiscard]] int query_width() const { return heads * head_size; }
    [[nodiscard]] int kv_width() const { return kv_heads * head_size; }
    [[nodiscard]] int gate_width() const { return gates_attention ? query_width() : 0; }
    [[nodiscard]] int qkv_width() const { return gate_width() + query_width() + 2 * kv_width(); }
    [[nodiscard]] PageLayout page_layout() const { return {head_size, key_cache, value_cache}; }
    // Of one layer.
    [[nodiscard]] std::size_t page_bytes() const { return std::size_t{1} * kv_heads * page_layout().bytes; }
    [[nodiscard]] std::uint64_t cache_bytes() const { return page_bytes() * layers * pages; }
    [[nodiscard]] std::uint64_t state_bytes() const { return delta_net.slot_bytes() * states; }
};

// Rotates a head's pair (i, i + head_size / 2) by float(position) * frequencies[i], a float32 product.
struct Rope {
    std::vector<float> frequencies;  // [head_size / 2], radians per position
    float magnitude = 1;             // scales both cosine and sine
};

enum class Epilogue {
    store,   // out = the parts' products side by side, plus the bias
    add,     // out += the same
    swiglu,  // out = silu(first part's product) * second part's; no bias
};

// out = epilogue(parts * norm(in)). Parts share their columns, and may differ in type.
// Their rows are a multiple of 32, except for a lone part's.
struct LinearSource {
    std::vector<MatrixSource> parts;
    Epilogue epilogue = Epilogue::store;
    std::vector<float> norm;  // RMSNorm's weights [columns], or empty
    float norm_epsilon = 0;
    std::vector<float> bias;  // [all parts' rows], or empty

    [[nodiscard]] std::vector<MatrixShape> shapes() const {
        std::vector<MatrixShape> all;
        for (const MatrixSource& part : parts) all.push_back(part.shape);
        return all;
    }
};

// The width of a row that a product writes.
inline int output_width(std::span<const MatrixShape> parts, Epilogue epilogue) {
    int rows = 0;
    for (const MatrixShape& part : parts) rows += part.rows;
    return epilogue == Epilogue::swiglu ? rows / 2 : rows;
}

// A LinearSource in one backend's own layout. Immutable; it must not outlive that backend.
class Linear {
public:
    virtual ~Linear() = default;

    int outputs = 0;  // of a row, and so the stride of the buffer that it writes
};

struct HostLinear;

// What attention needs of one layer.
struct AttentionSource {
    // RMSNorm's weights [head_size], which all heads share. Empty for QkNorm::none.
    std::vector<float> query_norm;
    std::vector<float> key_norm;
    float norm_epsilon = 0;
    // For Q8_0 keys, see page_layout.h: [kv_width], or empty for zeros. It changes only their rounding.
    std::vector<float> key_centre = {};
};

// An AttentionSource in one backend's own memory. Immutable; it must not outlive that backend.
class AttentionWeights {
public:
    virtual ~AttentionWeights() = default;
};

// What DeltaNetOp needs of one layer.
struct DeltaNetSource {
    std::vector<float> convolution;  // [convolution_taps, channels]; the first tap takes the oldest row
    std::vector<float> decay_rate;   // [value_heads], negative
    std::vector<float> decay_bias;   // [value_heads]
    std::vector<float> norm;         // RMSNorm's weights [head_size], which all heads share
    float norm_epsilon = 0;
};

// A DeltaNetSource in one backend's own memory. Immutable; it must not outlive that backend.
class DeltaNetWeights {
public:
    virtual ~DeltaNetWeights() = default;
};

// What crosses from one stage to the next.
struct StageRows {
    std::span<const float> residual;
    std::span<const float> routing = {};  // only after a RouterOp
};

// A device's KV cache, states, scratch, and threads or stream. One thread uses it at a time.
class Executor {
public:
    virtual ~Executor() = default;

    // `batch` lives until its results have been read. Beginning a step abandons the one before.
    virtual void begin_step(const Batch& batch) = 0;
    // Sets the step's rows from the host; or those of its outputs, which has the effect of a KeepOutputRowsOp.
    // Rows of `intermediate` are as wide as the product that reads them needs, and leave the step's number as it is.
    virtual void write(Buffer buffer, std::span<const float> values) = 0;
    // The work may still be under way on return. False if the monitor stopped it.
    virtual bool run(std::span<const Op> ops, StepMonitor& monitor) = 0;

    // These three wait for the work. The step's rows of a buffer are valid until the next call of any member.
    virtual std::span<const float> read(Buffer buffer) = 0;
    virtual StageRows read_routed() = 0;
    // By output, after a KeepOutputRowsOp and, if a query needs the head, a run() that wrote logits or followed their
    // write(). They are valid until the next step or copy.
    virtual std::span<const RowResult> results() = 0;
    // For a step whose results nobody reads, so that its time and its failures are its own.
    virtual void wait() {}

    // Between steps: copies one page in every layer.
    virtual void copy_page(Page from, Page to) = 0;
    // Likewise for a state.
    virtual void copy_state(StateSlot from, StateSlot to) = 0;
    // These two are empty on a GPU.
    [[nodiscard]] virtual HostCache host_cache() const { return {}; }
    [[nodiscard]] virtual HostStates host_states() const { return {}; }
};

inline void run_ops(Executor& executor, const std::vector<Op>& ops) {
    StepMonitor unwatched;
    executor.run(ops, unwatched);
}

// One device, set up for its blocks. It outlives its weights and executors.
class Backend {
public:
    virtual ~Backend() = default;

    // Reads, joins, repacks and uploads. Called from one thread at a time. Throws out_of_memory.
    virtual std::unique_ptr<Linear> load(const LinearSource& source) = 0;
    virtual std::unique_ptr<AttentionWeights> load_attention(const AttentionSource& source) = 0;
    virtual std::unique_ptr<DeltaNetWeights> load_delta_net(const DeltaNetSource& source) = 0;
    // As load(), for one matrix that `owner` has already, which outlives the result. `source` has the same or only its
    // first rows, a multiple of 32, and may have another norm. No matrix is read or copied.
    virtual std::unique_ptr<Linear> share(const Linear& owner, const LinearSource& source) = 0;
    // For the CPU's weights, which must outlive the result: a GPU copies them over the bus each time that it multiplies
    // them. They take at most DeviceShape::borrowed_bytes. Null from the CPU itself.
    virtual std::unique_ptr<Linear> borrow(const HostLinear& /*weights*/) { return nullptr; }
    // Thread-safe. A GPU backend reserves its first executor's memory when it is made.
    [[nodiscard]] virtual std::unique_ptr<Executor> make_executor(int threads) const = 0;
    // For taking turns with `other`, which outlives the result. Two sets of spinning threads would fight for the cores.
    [[nodiscard]] virtual std::unique_ptr<Executor> make_executor_beside(Executor& /*other*/, int threads) const {
        return make_executor(threads);
    }
    // For the weights that a step reads. Empty if the backend has no way to tell.
    [[nodiscard]] virtual std::optional<Ceilings> measure_ceilings(std::span<const Linear* const> /*weights*/,
                                                                   int /*threads*/) const {
        return std::nullopt;
    }
};

// What a kind of backend would allocate, known without touching a device.
struct Footprint {
    std::function<std::uint64_t(const MatrixShape&)> weight_bytes;
    std::function<std::uint64_t(const DeviceShape&)> scratch_bytes;  // one executor's, besides its cache and states
    // What one executor of a GPU takes of the host's memory.
    std::function<std::uint64_t(const DeviceShape&)> pinned_bytes = [](const DeviceShape&) { return 0; };
};

}  // namespace qwenrt
