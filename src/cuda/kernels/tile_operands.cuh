// What the decode and batch kernels share: a tile's way into shared memory and through the tensor cores, and a sum's
// way to its output and into the next operand. Sharing it keeps their bits the same.
#pragma once

#include "cuda/kernels/product.cuh"
#include "cuda/kernels/tile_places.cuh"

namespace qwenrt::cuda {

// --- Weights ---

// Rows of 128 16-bit values in shared memory, as an index of 16 bytes. Neither a row's 16 pieces, nor the same piece
// of each group of two rows, meet in a bank.
__device__ __forceinline__ int swizzled(int row, int piece) {
    return row * 16 + (piece ^ (row & 1) ^ (piece >> 3 << 1));
}

// Whether every strip of the type has whole tiles to itself.
template <TensorType type>
inline constexpr bool fills_tiles = Format<type>::block_groups >= tile_groups;

// A tile, as its strip and its place along that. `pitch` is the matrix's.
struct TileCursor {
    int strip;
    int along;

    __device__ __forceinline__ unsigned tile(int pitch) const {
        return static_cast<unsigned>(strip * pitch) / tile_groups + along;
    }

    // Of the strip, in lanes 4g of the first two quarters. Below 0, or past the last, lanes have another strip's.
    template <TensorType type>
    __device__ __forceinline__ int first_group(int pitch, bool wide) const {
        const int shift = Format<type>::quantized && !fills_tiles<type> ? strip * pitch & 3 : 0;
        return along * (wide ? 2 : 1) * tile_groups - shift;
    }
};

// These two use copy_async().
template <TensorType type>
__device__ __forceinline__ void copy_packed_tile(std::byte* slot, const std::byte* data, unsigned tile) {
    constexpr int bytes = TileLayout<type>::bytes;
    const int own = 16 * lane_index();
    const std::byte* source = data + TileLayout<type>::offset(tile) + own;
#pragma unroll
    for (int done = 0; done < bytes; done += 512) {
        if (done + 512 <= bytes || own < bytes - done) copy_async(slot + own + done, source + done);
    }
}

// Beyond the edges of the 16-bit matrix, its last row or piece stands in.
__device__ __forceinline__ void copy_row_tile(std::byte* slot, const TiledMatrix& matrix, const TileCursor& at) {
    const int lane = lane_index();
    const unsigned pieces = static_cast<unsigned>(matrix.columns) / 8;
    const int last_row = all_rows(matrix) - 1;
    uint4* out = &element<uint4>(slot, swizzled(lane / 16, lane % 16));
#pragma unroll 1
    for (int half = 0; half < 2; ++half) {
        const unsigned span = matrix.form == TileForm::wide ? 2 * at.along + half : at.along;
        const uint4* column = &element<uint4>(matrix.data, min(16 * span + lane % 16, pieces - 1));
        const int first_row = quarter_row(matrix, at.strip, 2 * half) + lane / 16;
#pragma unroll 2
        for (int row = first_row; row < first_row + 16; row += 2, out += warp_size)
            copy_async(out, column + min(row, last_row) * pieces);
    }
}

// Two quarters of a tile in shared memory: an mma's 16 rows.
template <TensorType type, bool quantized = Format<type>::quantized>
class HalfTile {
public:
    static constexpr int terms = 1;

    __device__ __forceinline__ HalfTile(const std::byte* slot, unsigned tile, int half)
        : upper_(load_tile_group<type, true>(slot, tile, 2 * half, lane_index()), 2 * half),
          lower_(load_tile_group<type, true>(slot, tile, 2 * half + 1, lane_index()), 2 * half + 1) {}

    // Of rows g and g + 8.
    __device__ __forceinline__ uint4 eight(int piece, int which, int /*term*/) const {
        return which == 0 ? upper_.eight(piece) : lower_.eight(piece);
    }

private:
    TileGroup<type> upper_;
    TileGroup<type> lower_;
};

// An F16 weight is the sum of two BF16 terms, exactly. Inputs stay BF16, as they may overflow float16.
template <TensorType type>
class HalfTile<type, false> {
public:
    static constexpr int terms = type == TensorType::f16 ? 2 : 1;

    __device__ __forceinline__ HalfTile(const std::byte* slot, unsigned /*tile*/, int half)
        : rows_(&element<uint4>(slot, swizzled(16 * half, 0))) {}

    __device__ __forceinline__ uint4 eight(int piece, int which, int term) const {
        const uint4 stored = rows_[swizzled(8 * which, 0) + (swizzled(lane_index() / 4, lane_index() % 4 * 4) ^ piece)];
        if (type == TensorType::bf16) return stored;
        const auto two = [&](std::uint32_t halves) {
            const float2 pair = unpack_halves(halves);
            const std::uint32_t first = pack_bf16(pair.x, pair.y);
            return term == 0 ? first : pack_bf16(pair.x - bf16_half(first, 0), pair.y - bf16_half(first, 1));
        };
        return make_uint4(two(stored.x), two(stored.y), two(stored.z), two(stored.w));
    }

private:
    const uint4* rows_;
};

// Eight columns of each group of a HalfTile, as the left operands of its mmas.
template <class Half>
class Fragments {
public:
    __device__ __forceinline__ Fragments(const Half& half, int piece) {
#pragma unroll
        for (int i = 0; i < 2 * Half::terms; ++i) rows_[i / 2][i % 2] = half.eight(piece, i % 2, i / 2);
    }

    // `inputs` are the same columns of token g.
    __device__ __forceinline__ void multiply(float (&sums)[4], uint4 inputs) const {
#pragma unroll
        for (const auto& [top, bottom] : rows_) {
            mma_bf16_m16n8k16(sums, {top.x, bottom.x, top.y, bottom.y}, inputs.x, inputs.y);
            mma_bf16_m16n8k16(sums, {top.z, bottom.z, top.w, bottom.w}, inputs.z, inputs.w);
        }
    }

private:
    uint4 rows_[Half::terms][2];
};

// Stores a warp's sums as [token][tile_outputs], with `stride` floats to a token.
template <int eights>
__device__ __forceinline__ void store_sums(const float (&sums)[2][eights][4], int tokens, float* out, int stride) {
    const int first_token = lane_index() % 4 * 2;
    out += first_token * stride + lane_index() / 4;
#pragma unroll
    for (int i = 0; i < 8 * eights; ++i) {
        const int half = i / 4 / eights;
        const int token = i / 4 % eights * 8 + i % 2;
        if (first_token + token < tokens)
            out[token * stride + 16 * half + i / 2 % 2 * 8] = sums[half][i / 4 % eights][i % 4];
    }
}

// --- Outputs. A warp has one token, and its lanes consecutive columns. ---

// What multiplies a token's finished sums.
__device__ __forceinline__ float operand_factor(const NormedOperand& input, int token) {
    if (input.norm == nullptr) return 1;
    const int pairs = input.operand.columns / (2 * square_columns);
    float squares = 0;
#pragma unroll 4
    for (int i = lane_index(); i < pairs; i += warp_size) {
        const float2 pair = element<float2>(input.squares, token * pairs + i);
        squares += pair.x + pair.y;
    }
    return rsqrtf(__fdividef(lane_sum(squares), static_cast<float>(input.operand.columns)) + input.norm_epsilon);
}

// `norm` is the column's weight, or 1.
__device__ __forceinline__ void write_operand(const NormedOperand& out, int token, int column, float value, float norm,
                                              bool exists) {
    if (exists)
        out.operand.values[out.operand.index(token, column)] = static_cast<std::uint16_t>(pack_bf16(value * norm, 0));
    if (out.norm == nullptr) return;
    const float squares = lane_sum<square_columns>(value * value);
    if (exists && column % square_columns == 0)
        out.squares[(token * out.operand.columns + column) / square_columns] = squares;
}

// One lane's output of a strip.
class StripOutput {
public:
    // What it reads besides its sum. These loads can start early.
    struct Terms {
        float addend = 0;  // what the destination holds, if that counts, or else the bias
        float norm = 1;
    };

    __device__ __forceinline__ StripOutput(const TileProduct& product, const TilePart& part, int strip, int token)
        : product_(product), form_(part.matrix.form), token_(token) {
        const int row = strip * part.matrix.strip_height() + lane_index();
        exists_ = lane_index() < part.matrix.strip_height() && row < part.matrix.rows;
        column_ = part.first_output + row;
    }

    __device__ __forceinline__ Terms load() const {
        const Destination& out = product_.out;
        if (!exists_) return {};
        return {out.combine == Combine::store ? bias_at(out, column_) : output_at(out, token_, column_),
                product_.next.norm == nullptr ? 1 : product_.next.norm[column_]};
    }

    // `sum` is the lane's of the strip's tile_outputs. `factor` includes any weight_shrink.
    __device__ __forceinline__ void finish(const Terms& terms, float sum, float factor) const {
        const Destination& out = product_.out;
        const float other = __shfl_xor_sync(all_lanes, sum, 16);
        const float bias = exists_ && out.combine != Combine::store ? bias_at(out, column_) : 0;
        float value = fmaf(form_ == TileForm::wide ? sum + other : sum, factor, bias);
        value = form_ == TileForm::gated ? swiglu(value, other * factor) : combine(out.combine, terms.addend, value);
        if (exists_ && out.values != nullptr) output_at(out, token_, column_) = value;
        if (product_.next.operand.values != nullptr)
            write_operand(product_.next, token_, column_, value, terms.norm, exists_);
    }

private:
    const TileProduct& product_;
    TileForm form_;
    int token_;
    int column_;
    bool exists_;
};

__device__ __forceinline__ float shrink_of(const TiledMatrix& matrix) {
    return matrix.type == TensorType::f16 || matrix.type == TensorType::bf16 ? 1 : weight_shrink;
}

// The part that a block belongs to. `block` becomes its number within that.
__device__ __forceinline__ int find_part(const int (&blocks)[max_parts], int& block) {
    int part = 0;
    while (block >= blocks[part]) block -= blocks[part++];
    return part;
}

}  // namespace qwenrt::cuda
