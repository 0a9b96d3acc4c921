// What comes before attention, unless that is fused: the bias, QK-norm, RoPE and the cache write.
#include "core/base/numbers.h"
#include "cuda/kernels/heads.cuh"
#include "cuda/launch.cuh"

namespace qwenrt::cuda {
namespace {

constexpr int warps = 4;

// A warp has `warp_heads` heads of one row, which share their cosines and sines.
template <int pairs, int warp_heads>
__global__ void __launch_bounds__(warps* warp_size)
    rope(const __grid_constant__ Attention attention, const __grid_constant__ RopeSettings settings, const float* bias,
         int first_row) {
    const int head_size = attention.head_size;
    const int all_heads = attention.heads + 2 * attention.kv_heads;
    const int row = first_row + static_cast<int>(blockIdx.x);
    const int first_head = (static_cast<int>(blockIdx.y) * warps + warp_index()) * warp_heads;
    const RowEntry entry = attention.tables.rows[row];
    const HeadRotator<pairs> rotator(attention, settings, head_size);
    const Head<pairs> rotation = rotator.rotation_at(entry.position);
    await_previous_kernel();

    Head<pairs> heads[warp_heads];
#pragma unroll
    for (int i = 0; i < warp_heads; ++i) {
        const int head = min(first_head + i, all_heads - 1);
        heads[i] = rotator.load(input_head(attention, row, head));
        const Head<pairs> added = bias == nullptr ? Head<pairs>{} : rotator.load(bias + head * head_size);
#pragma unroll
        for (int j = 0; j < pairs; ++j)
            heads[i].at[j] = make_float2(heads[i].at[j].x + added.at[j].x, heads[i].at[j].y + added.at[j].y);
    }
#pragma unroll
    for (int i = 0; i < warp_heads; ++i) {
        const int head = first_head + i;
        const int kv_head = head - attention.heads;
        if (kv_head < 0) {
            rotator.store(rotator.rotated(heads[i], rotation, settings.query_norm),
                          head_of(attention, {row, head, entry.position}));
        } else if (kv_head < attention.kv_heads) {
            rotator.write_key(heads[i], rotation, cached_head(attention, entry.page, kv_head), kv_head, entry.position);
        } else if (head < all_heads) {
            rotator.write_value(heads[i], cached_head(attention, entry.page, kv_head - attention.kv_heads),
                                entry.position);
        }
    }
}

}  // namespace

void launch_rope(const Queue& queue, const Attention& attention, const RopeSettings& settings, const float* bias,
                 int first_row, int rows) {
    if (rows == 0) return;
    // A few rows want all the warps that they can have.
    const bool narrow = attention.head_size <= 128;
    const int warp_heads = narrow && rows > 32 ? 3 : 1;
    const auto kernel = !narrow ? rope<4, 1> : warp_heads == 1 ? rope<2, 1> : rope<2, 3>;
    const dim3 blocks(rows, ceil_div(attention.heads + 2 * attention.kv_heads, warps * warp_heads));
    launch(queue, kernel, {blocks, warps * warp_size}, attention, settings, bias, first_row);
}

}  // namespace qwenrt::cuda
