// One suite for every backend and tier. Each check throws Mismatch at its first wrong result:
//   CHECK_NOTHROW(reference::check_linear(device, TensorType::q4_k));
#pragma once

#include <cstdlib>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/backend/backend.h"
#include "reference/rounding.h"

namespace qwenrt::reference {

// `small` keeps every kind of case, with fewer and smaller ones, for kernels that run under emulation.
enum class Budget { full, small };

// The variable QWENRT_TEST_BUDGET, full or small, overrides `usual`.
inline Budget chosen_budget(Budget usual) {
    const char* choice = std::getenv("QWENRT_TEST_BUDGET");
    if (choice == nullptr) return usual;
    if (std::string_view(choice) == "full") return Budget::full;
    if (std::string_view(choice) == "small") return Budget::small;
    throw std::invalid_argument(std::string("QWENRT_TEST_BUDGET is ") + choice + ", not full or small");
}

// Which rows of which product.
struct ProductRows {
    std::span<const MatrixShape> parts;
    Epilogue epilogue;
    bool is_head;
    RowKind kind;
    int decode_rows;  // of the step
    int prompt_rows;
    bool is_routed = false;  // of an ExpertsOp's stacked matrices
};

struct DeviceUnderTest {
    std::string name;
    std::function<std::unique_ptr<Backend>(const DeviceShape&, const Rope&)> make_backend;
    std::function<Arithmetic(const ProductRows&, TensorType part)> arithmetic;
    std::function<WeightRounding(TensorType)> embedding_rounding = [](TensorType) { return WeightRounding::none; };
    std::function<AttentionRounding(RowKind, int head_size)> attention_rounding = [](RowKind, int) {
        return AttentionRounding{};
    };
    // Whether a row's bits are the same in any batch and as either kind. Decode rows' must always be.
    bool identical_prompt_rows = true;
    // check_bit_identity() compares them all; the other checks use the last.
    std::vector<int> thread_counts = {1, 2, 3};
    Budget budget = Budget::full;
};

// what() names the device, the case, the element, both values and the tolerance.
class Mismatch : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

// The types whose products get every check. The others share their kernels, and differ only in how they are unpacked,
// which check_embed() and check_mixed_linear() cover.
std::vector<TensorType> product_types();

// Every epilogue with and without norm and bias, every tile remainder, and real widths.
void check_linear(const DeviceUnderTest& device, TensorType type);
// Joined parts of different types.
void check_mixed_linear(const DeviceUnderTest& device);
// Against the reference, and bit for bit across batches and threads.
void check_experts(const DeviceUnderTest& device);
// Against the reference, and bit for bit across steps, lags, copies, wrong drafts and threads.
void check_delta_net(const DeviceUnderTest& device);
void check_embed(const DeviceUnderTest& device, TensorType type);
void check_keep_output_rows(const DeviceUnderTest& device);
void check_candidates(const DeviceUnderTest& device);
// Head sizes and groups, on ragged batches over shuffled and shared pages whose unused slots hold NaN.
void check_attention(const DeviceUnderTest& device);
// The same for Q8_0 keys, values and both.
void check_int8_cache(const DeviceUnderTest& device);
// Q8_0 keys stay close to unrounded ones, with Qwen2's biases and Qwen3's norm weights.
void check_key_outliers(const DeviceUnderTest& device);
// Attention with gates, in prompts and decoding.
void check_attention_gates(const DeviceUnderTest& device);
void check_copy_page(const DeviceUnderTest& device);
// Ops in one list, where a backend may fuse them, against the same ops one by one.
void check_op_lists(const DeviceUnderTest& device, TensorType type);
// Whole layers of one type, across batchings, row kinds, neighbours and thread counts.
void check_bit_identity(const DeviceUnderTest& device, TensorType type, TensorType cache = TensorType::f16);

// The logits of a few prompt and decode steps through such layers, for comparing two set-ups bit for bit.
std::vector<float> sample_logits(const DeviceUnderTest& device, TensorType type);

}  // namespace qwenrt::reference
