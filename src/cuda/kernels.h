// The kernels' launchers and arguments. Every pointer here is to device memory.
#pragma once

#include <cstdint>
#include <span>

#include "core/backend/backend.h"
#include "core/tensor/strips.h"
#include "cuda/expert_groups.h"
#include "cuda/operand.h"
#include "cuda/packed_matrix.h"
#include "cuda/queue.h"
#include "cuda/step_tables.h"

namespace qwenrt::cuda {

// Of the code that the current GPU would run: `ptxVersion` is the architecture that it was compiled for.
cudaError_t get_kernel_attributes(cudaFuncAttributes& attributes);

// --- Weights ---

// `source` becomes the target's rows from `first_row` on.
void launch_repack(const Queue& queue, const StripMatrix& source, const PackedMatrix& target, int first_row);
// For quantized types. `first_row` is a multiple of repack_rows, and `second` is the gated matrix, or `first` again.
inline constexpr int repack_rows = tile_groups * strip_rows;
void launch_repack(const Queue& queue, const StripMatrix& first, const StripMatrix& second, const TiledMatrix& target,
                   int first_row);

// --- Rows ---

void launch_embed(const Queue& queue, const PackedMatrix& table, const RowEntry* entries, int rows, float* out);
void launch_embed(const Queue& queue, const TiledMatrix& table, const RowEntry* entries, int rows, float* out);
// Row i of `matrix` becomes its row entries[i].kept_row.
void launch_keep_rows(const Queue& queue, const RowEntry* entries, int rows, float* matrix, int width);

// --- Products of planes ---

struct ProductInput {
    const float* values;  // [rows, columns]
    int rows;
    int columns;
    const float* norm;  // [columns], or null
    float norm_epsilon;
    const int* column_order = nullptr;  // a MatrixSource's; `norm` is in that order already
    const int* slot_rows = nullptr;     // for experts: the row of `values` that each of the `rows` slots takes
};

enum class Combine {
    store,
    add,
    gate,  // out = silu(out) * product
};

struct Destination {
    float* values;  // the first row's first output
    int stride;
    const float* bias;  // the first output's, or null
    Combine combine;
};

struct ProductPart {
    PackedMatrix weights;
    Destination out;
};

// A part whose Combine is `gate` is the second of two.
struct DecodeProduct {
    ProductInput input;
    int part_count;
    ProductPart parts[max_parts];  // NOLINT(*-avoid-c-arrays)
    ExpertGroups groups;
};

// How many rows one DecodeProduct can take: 8, unless their int8 form overflows shared memory.
int max_decode_rows(const Hardware& hardware, int columns, bool has_integers);
void launch_decode_product(const Queue& queue, const DecodeProduct& product);

// Prompt rows in the form that one type of weights multiplies.
struct RoundedRows {
    std::byte* values;  // [rows, columns] of the weights' float type, or of int8 followed by two floats for each group
    float* factors;     // [rows], which multiply the finished sums
    int rows;
    int columns;
};

void launch_round_rows(const Queue& queue, const ProductInput& input, TensorType weights, const RoundedRows& out);
void launch_prompt_product(const Queue& queue, const RoundedRows& input, const ProductPart& part,
                           const ExpertGroups& groups);
// The same for tiles of integers on the bf16 tier. `second` takes the second matrix of a gated pair.
void launch_prompt_product(const Queue& queue, const RoundedRows& input, const TiledMatrix& weights, bool second,
                           const Destination& out);
// Sends cuBLAS's `products` [input.rows, outputs] to their destination.
void launch_finish_products(const Queue& queue, const RoundedRows& input, const float* products, int outputs,
                            const Destination& out);

// --- Products of tiles ---

struct TilePart {
    TiledMatrix matrix;
    int first_output;
};

// Its parts are all quantized, or all 16-bit.
struct TileProduct {
    NormedOperand input;
    int tokens;
    int part_count;
    TilePart parts[max_parts];  // NOLINT(*-avoid-c-arrays)
    Destination out;            // without values if `next` is all that is wanted
    NormedOperand next;         // the next product's operand, or none
    ExpertGroups groups;        // for one part
    const int* slot_rows;       // as a ProductInput's, and not for the batch kernel
};

void launch_make_operand(const Queue& queue, const ProductInput& input, const NormedOperand& out);
// Up to max_tile_tokens, or any groups, from an interleaved operand.
void launch_tile_product(const Queue& queue, const TileProduct& product);
// From a row-major operand, and with the same bits. `scratch` holds the sums of each split, for one token at least.
// Groups take no splits, and so have other bits; and no norm, bias or scratch.
void launch_batch_product(const Queue& queue, const TileProduct& product, std::span<float> scratch);
// Of a group: 64, or 32 where shared memory may be short.
int most_batch_tokens(const Hardware& hardware, TensorType type);

// --- Around cuBLAS ---

// Quantized weights become BF16 too small by this factor. See kernels/tiles.cuh.
inline constexpr float weight_shrink = 0x1p32F;

// Row-major, and a gated pair's second matrix after its first.
void launch_expand(const Queue& queue, const TiledMatrix& matrix, std::uint16_t* out);
// Row-major, with the norm applied whole.
void launch_round_to_bf16(const Queue& queue, const ProductInput& input, std::uint16_t* out);
// `both` is BF16 [tokens, gates and then what they gate]. Writes the row-major `next`, or `out` if there is none.
void launch_swiglu(const Queue& queue, const std::uint16_t* both, int tokens, int columns, float* out,
                   std::uint16_t* next);
void launch_add_bias(const Queue& queue, const Destination& out, int tokens, int columns);

// --- Attention ---

struct Attention {
    StepTables tables;
    const float* qkv;   // [rows, gate_heads + heads + 2 * kv_heads, head_size]
    float* out;         // [rows, heads, head_size]: first the rotated queries, then the result
    std::byte* cache;   // one layer's [pages, kv_heads, layout.bytes]
    PageLayout layout;  // keys and values are each [page_tokens, head_size]
    int gate_heads;     // `heads`, or 0 without gates
    int heads;
    int kv_heads;
    int head_size;
    // If it has values, kernels on tensor cores write the result here and not to `out`.
    Operand next = {};
    int next_first_row = 0;
};

struct RopeSettings {
    const float* frequencies;  // RoPE's
    float magnitude;
    QkNorm qk_norm;
    const float* query_norm;
    const float* key_norm;
    float norm_epsilon;
    const float* key_centre;  // or null
};

// Adds any bias, normalizes and rotates queries into attention.out and keys into the cache, and copies values there.
void launch_rope(const Queue& queue, const Attention& attention, const RopeSettings& settings, const float* bias,
                 int first_row, int rows);

// In float32, after launch_rope(). At most split_rows rows. `partials` is scratch.
void launch_decode_attention(const Queue& queue, const Attention& attention, int first_row, int rows, float* partials);

struct FusedAttention {
    Attention attention;
    RopeSettings rope;
    int first_row;
    int rows;            // at most fused_rows
    int most_splits;     // that a row can have in this cache
    float* partials;     // [rows, heads, most_splits, head_size + 4]
    unsigned* arrivals;  // [rows, heads], zero between launches
};

// All of attention for decode rows, on tensor cores. See attends_on_tensor_cores().
void launch_fused_attention(const Queue& queue, const FusedAttention& work);

// The most queries in a QueryTile of prompt rows, for a step with this many queries to a KV head.
int prompt_tile_queries(const Hardware& hardware, const DeviceShape& shape, int queries);
void launch_prompt_attention(const Queue& queue, const Attention& attention, int tile_queries, int first_tile,
                             int tiles);

// Between the GPU's order within a page and that of core/backend/host_cache.h. `host` is pinned, and shaped as the
// cache; `pages` is pinned too.
void launch_page_transfer(const Queue& queue, const Attention& attention, std::byte* host, std::span<const Page> pages,
                          cudaMemcpyKind direction);

// --- DeltaNet ---

// One layer.
struct DeltaNet {
    DeltaNetShape shape;
    const StateEntry* entries;
    const float* in;  // [rows, input_width]
    float* out;       // [rows, value_width]
    float* states;    // the layer's, in the first slot
    std::size_t slot_floats;
    unsigned* arrivals;  // [slots, key_heads], zero between launches
    // As in DeltaNetSource.
    const float* convolution;
    const float* decay_rate;
    const float* decay_bias;
    const float* norm;
    float norm_epsilon;
    // If it has values, the result goes here and not to `out`.
    Operand next = {};
    int next_first_row = 0;
};

struct DeltaPrompts {
    DeltaNet net;
    int first_entry;
    int segments;
    int positions;    // that they run, with those by which their S lags
    float* prepared;  // scratch: [positions, prepared_width]
};

void launch_delta_decode(const Queue& queue, const DeltaNet& net, int rows);
void launch_delta_prompts(const Queue& queue, const DeltaPrompts& prompts);

// --- Candidates ---

// A candidate is the key  ordered logit << 32 | ~token,  so that the greatest key is the best candidate.
// An ordered logit is a float's bits, all flipped if it is negative, and otherwise with the sign bit set.
using CandidateKey = std::uint64_t;
inline constexpr CandidateKey no_candidate = 0;
inline constexpr CandidateKey non_finite_logit = ~CandidateKey{0};

struct CandidateSearch {
    const float* logits;  // [outputs, vocabulary]
    StepTables tables;
    const std::uint32_t* masks;  // [outputs, runs]
    int outputs;
    int vocabulary;
    void* scratch;       // run_summary_bytes for each run of each output
    CandidateKey* best;  // [outputs, max_candidates], pinned
};

void launch_candidates(const Queue& queue, const CandidateSearch& search);

}  // namespace qwenrt::cuda
