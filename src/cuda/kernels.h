// The kernels' launchers and arguments. Every pointer here is to device memory.
#pragma once

#include <cstdint>

#include "core/backend/backend.h"
#include "cuda/packed_matrix.h"
#include "cuda/queue.h"
#include "cuda/step_tables.h"

namespace qwenrt::cuda {

// Of the code that the current GPU would run: `ptxVersion` is the architecture that it was compiled for.
cudaError_t get_kernel_attributes(cudaFuncAttributes& attributes);

// --- Rows ---

void launch_embed(const Queue& queue, const PackedMatrix& table, const RowEntry* entries, int rows, float* out);
// Row i of `matrix` becomes its row entries[i].kept_row.
void launch_keep_rows(const Queue& queue, const RowEntry* entries, int rows, float* matrix, int width);

// --- Products ---

struct ProductInput {
    const float* values;  // [rows, columns]
    int rows;
    int columns;
    const float* norm;  // [columns], or null
    float norm_epsilon;
    const int* column_order = nullptr;  // a MatrixSource's; `norm` is in that order already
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
};

// How many rows one DecodeProduct can take: 8, unless their int8 form overflows shared memory.
int max_decode_rows(const Hardware& hardware, int columns, bool quantized);
void launch_decode_product(const Queue& queue, const DecodeProduct& product);

// Prompt rows in the form that one type of weights multiplies.
struct RoundedRows {
    std::byte* values;  // [rows, columns] of the weights' float type, or of int8 followed by two floats for each group
    float* factors;     // [rows], which multiply the finished sums
    int rows;
    int columns;
};

void launch_round_rows(const Queue& queue, const ProductInput& input, TensorType weights, const RoundedRows& out);
void launch_prompt_product(const Queue& queue, const RoundedRows& input, const ProductPart& part);
// Sends cuBLAS's `products` [input.rows, outputs] to their destination.
void launch_finish_products(const Queue& queue, const RoundedRows& input, const float* products, int outputs,
                            const Destination& out);

// --- Attention ---

struct Attention {
    StepTables tables;
    float* out;         // [rows, heads, head_size]: first the rotated queries, then the result
    std::byte* cache;   // one layer's [pages, kv_heads, layout.bytes]
    PageLayout layout;  // keys and values are each [page_tokens, head_size]
    int heads;
    int kv_heads;
    int head_size;
};

struct HeadTurns {
    const float* frequencies;  // RoPE's
    float magnitude;
    QkNorm qk_norm;
    const float* query_norm;
    const float* key_norm;
    float norm_epsilon;
    const float* key_centre;  // or null
};

// Normalizes and rotates queries into attention.out and keys into the cache, and copies values there.
void launch_rope(const Queue& queue, const Attention& attention, const HeadTurns& turns, const float* qkv, int rows);

// At most split_rows rows. `partials` is scratch.
void launch_decode_attention(const Queue& queue, const Attention& attention, int first_row, int rows, float* partials);

// The most queries in a QueryTile of prompt rows.
int prompt_tile_queries(Tier tier, int head_size);
void launch_prompt_attention(const Queue& queue, const Attention& attention, int first_tile, int tiles);

// --- Candidates ---

// A candidate is the key  ordered logit << 32 | ~token,  so that the greatest key is the best candidate.
// An ordered logit is a float's bits, all flipped if it is negative, and otherwise with the sign bit set.
using CandidateKey = std::uint64_t;
inline constexpr CandidateKey no_candidate = 0;
inline constexpr CandidateKey non_finite_logit = ~CandidateKey{0};

// A token's two bits in a query.
inline constexpr unsigned penalized_bit = 1;
inline constexpr unsigned banned_bit = 2;

struct CandidateSearch {
    const float* logits;  // [outputs, vocabulary]
    const std::uint32_t* queries;
    int query_words;
    int outputs;
    int vocabulary;
    int count;
};

// Returns whichever of the two scratch arrays ends up holding the best keys, [outputs, count].
const CandidateKey* launch_candidates(const Queue& queue, const CandidateSearch& search, CandidateKey* scratch,
                                      CandidateKey* other_scratch);

}  // namespace qwenrt::cuda
