// RoPE, the cache write, attention and the joining of splits for decode rows, in one launch on tensor cores.
//
// A block has up to eight queries of one KV head, and one split of their keys. Each warp takes 16 keys at a time
// through its own shared memory. Its first keys and values are on their way while the previous kernel still runs, and
// the next arrive while these are in use.
#include "cuda/kernels/heads.cuh"
#include "cuda/kernels/warp_queries.cuh"
#include "cuda/launch.cuh"

namespace qwenrt::cuda {
namespace {

// One block's work.
struct Item {
    int row;
    RowEntry entry;
    int kv_head;
    int first_head;
    int queries;
    int split;
    int splits;
    int begin;  // its keys
    int end;
};

// A row has an item for each split, KV head and eight queries of that.
__device__ __forceinline__ Item find_item(const FusedAttention& work, int index, int first_split) {
    const Attention& attention = work.attention;
    const int group = attention.heads / attention.kv_heads;
    const int query_tiles = ceil_div(group, int{block_queries});
    const int split = first_split + index / (attention.kv_heads * query_tiles);
    const RowEntry* entries = attention.tables.rows + work.first_row;
    int earlier = 0;
    for (int row = lane_index(); row < work.rows; row += warp_size) earlier += entries[row].splits_end <= split ? 1 : 0;
    earlier = lane_sum(earlier);

    Item item{.row = work.first_row + earlier, .entry = entries[earlier], .kv_head = index % attention.kv_heads};
    const int first_query = index / attention.kv_heads % query_tiles * block_queries;
    const KeySplits splits(item.entry.position + 1);
    item.first_head = item.kv_head * group + first_query;
    item.queries = min(block_queries, group - first_query);
    item.splits = splits.count;
    item.split = split - (item.entry.splits_end - splits.count);
    item.begin = item.split * splits.keys_each;
    item.end = min(item.begin + splits.keys_each, item.entry.position + 1);
    return item;
}

__device__ __forceinline__ std::byte* page_of(const Attention& attention, const Item& item, int position) {
    return cached_head(attention, attention.tables.pages[item.entry.page_table + position / page_tokens], item.kv_head);
}

// Each block writes the new keys and values that it will read. Rows of one sequence write the same bits to the same
// places. Queries go to shared memory. The wait for the previous kernel is here, after all that can do without it.
template <int head_size>
__device__ __forceinline__ void turn_heads(const FusedAttention& work, const Item& item) {
    using S = FusedSizes<head_size>;
    constexpr int pairs = head_size / 2 / warp_size;
    const Attention& attention = work.attention;
    const HeadRotator<pairs> rotator(attention, work.rope, head_size);
    const Head<pairs> rotation = rotator.rotation_at(item.entry.position);
    const auto load = [&](int position, int head) {
        return rotator.load(input_head(attention, item.row + position - item.entry.position, head));
    };
    await_previous_kernel();

    Head<pairs> queries[block_queries / S::warps];
#pragma unroll
    for (int i = 0; i < block_queries / S::warps; ++i) {
        queries[i] = load(item.entry.position, item.first_head + min(warp_index() + i * S::warps, item.queries - 1));
    }
#pragma unroll 1
    for (int task = 2 * max(item.entry.first_new, item.begin) + warp_index(); task < 2 * item.end; task += S::warps) {
        const int position = task / 2;
        const bool is_own = position == item.entry.position;
        const Head<pairs> head = load(position, attention.heads + task % 2 * attention.kv_heads + item.kv_head);
        std::byte* page =
            is_own ? cached_head(attention, item.entry.page, item.kv_head) : page_of(attention, item, position);
        if (task % 2 == 0) {
            rotator.write_key(head, is_own ? rotation : rotator.rotation_at(position), page, item.kv_head, position);
        } else {
            rotator.write_value(head, page, position);
        }
    }
#pragma unroll
    for (int i = 0; i < block_queries / S::warps; ++i) {
        void* out = &element<uint4>(shared_memory() + S::queries, (warp_index() + i * S::warps) * S::query_stride);
        rotator.store(rotator.rotated(queries[i], rotation, work.rope.query_norm), static_cast<std::uint16_t*>(out));
    }
}

struct Joined {
    float4 sums;     // of the lane's four columns
    float2 summary;  // the greatest score, and the denominator
};

// Joins `count` partial heads, `stride` floats apart, in their order. As many loads as the registers allow are in
// flight at once.
template <int head_size, int at_once, bool global>
__device__ __forceinline__ Joined join(const float* first, int stride, int count, int column) {
    const auto load = [&](int index, int offset) {
        const auto* address = reinterpret_cast<const float4*>(first + min(index, count - 1) * stride + offset);
        return global ? __ldcg(address) : *address;
    };
    const float4 own = load(lane_index(), head_size);
    Joined joined{};
    float weight = 0;
#pragma unroll 1
    for (int done = 0; done < count; done += at_once) {
        float4 values[at_once];
#pragma unroll
        for (int i = 0; i < at_once; ++i) values[i] = load(done + i, column);
        if (done == 0) {
            joined.summary.x = lane_max(own.x);
            weight = lane_index() < count ? Softmax(head_size)(own.x, joined.summary.x) : 0;
            joined.summary.y = lane_sum(weight * own.y);
        }
#pragma unroll
        for (int i = 0; i < at_once; ++i) {
            const float w = __shfl_sync(all_lanes, weight, done + i);
            const float4 sum = joined.sums;
            joined.sums = make_float4(fmaf(w, values[i].x, sum.x), fmaf(w, values[i].y, sum.y),
                                      fmaf(w, values[i].z, sum.z), fmaf(w, values[i].w, sum.w));
        }
    }
    return joined;
}

// Joins the warps' partial heads. Of a row's blocks, the one that arrives last then joins theirs.
template <int head_size, bool int8>
__device__ __forceinline__ void finish(const FusedAttention& work, const Item& item) {
    using S = FusedSizes<head_size>;
    const Attention& attention = work.attention;
    const int first_head = (item.row - work.first_row) * attention.heads + item.first_head;
    const auto partials = [&](int query) {
        return work.partials + static_cast<std::size_t>(first_head + query) * work.most_splits * S::partial_floats;
    };
    // A warp takes up to 128 columns of a query at a time. With only 64, its two halves do the same work.
    const auto for_own_columns = [&](const auto& use) {
        constexpr int runs = ceil_div(head_size, 128);
#pragma unroll 1
        for (int run = warp_index(); run < item.queries * runs; run += S::warps)
            use(run / runs, (run % runs * 128 + 4 * lane_index()) % head_size);
    };
    const auto write = [&](int query, int column, const Joined& joined) {
        const float inverse = 1 / joined.summary.y;
        const Query own{item.row, item.first_head + query};
        const float* gates = gates_of(attention, own);
        const float2 low = gated(make_float2(joined.sums.x * inverse, joined.sums.y * inverse), gates, column);
        const float2 high = gated(make_float2(joined.sums.z * inverse, joined.sums.w * inverse), gates, column + 2);
        write_result(attention, own, column, low);
        write_result(attention, own, column + 2, high);
    };

    for_own_columns([&](int query, int column) {
        const Joined joined =
            join<head_size, S::warps, false>(&element<float>(shared_memory(), query * S::partial_floats),
                                             S::warp_bytes / sizeof(float), S::warps, column);
        if (item.splits == 1) return write(query, column, joined);
        float* own = partials(query) + item.split * S::partial_floats;
        element<float4>(own + column) = joined.sums;
        if (column == 0) element<float2>(own + head_size) = joined.summary;
    });
    if (item.splits == 1) return;
    if (!arrives_last(work.arrivals + first_head, item.splits, element<bool>(shared_memory() + S::is_last))) return;
    for_own_columns([&](int query, int column) {
        write(query, column, join < head_size, head_size == 128 && !int8 ? 16 : 8,
              true > (partials(query), S::partial_floats, item.splits, column));
    });
}

template <int head_size, bool int8>
__device__ __forceinline__ void attend(const FusedAttention& work, const Item& item) {
    using S = FusedSizes<head_size>;
    constexpr int step = S::warps * warp_keys;
    static_assert(step % page_tokens == 0);
    const Attention& attention = work.attention;
    unsigned char* own_memory = shared_memory() + warp_index() * S::warp_bytes;
    const CacheTile<warp_keys, true, warp_size, int8> keys(attention.layout, head_size, own_memory);
    const CacheTile<warp_keys, false, warp_size, int8> values(attention.layout, head_size, own_memory);

    int first = item.begin + warp_index() * warp_keys;
    const std::byte* page = page_of(attention, item, min(first, item.end - 1));
    const auto start_copies = [&] {
        keys.start_copy(page, first % page_tokens, item.end - first);
        values.start_copy(page, first % page_tokens, item.end - first);
    };
    const bool is_old = first + warp_keys <= min(item.entry.first_new, item.end);
    if (is_old) start_copies();
    if (const int position = item.begin + step + lane_index() * page_tokens;
        warp_index() == 0 && position < item.end && lane_index() < 8) {
        prefetch_l2(page_of(attention, item, position), attention.layout.bytes);
    }
    turn_heads<head_size>(work, item);
    __syncthreads();
    if (!is_old && first < item.end) start_copies();

    WarpQueries<head_size> own;
#pragma unroll 1
    for (; first < item.end; first += step) {
        const int valid = item.end - first;
        const bool has_next = valid > step;
        if (has_next) page = page_of(attention, item, first + step);
        copy_async_wait<1>();
        __syncwarp();
        keys.expand(valid);
        own.use_keys(keys.rows(), keys.centre(), valid);
        __syncwarp();
        if (has_next) {
            keys.start_copy(page, first % page_tokens, valid - step);
        } else {
            copy_async_commit();
        }
        copy_async_wait<1>();
        __syncwarp();
        values.expand(valid);
        own.use_values(values.rows());
        __syncwarp();
        if (has_next) values.start_copy(page, first % page_tokens, valid - step);
    }
    own.write(reinterpret_cast<float*>(own_memory));
    __syncthreads();
    finish<head_size, int8>(work, item);
}

// The grid is fixed, for the graph's sake, and the items follow from the step's tables.
template <int head_size, bool int8>
__global__ void __launch_bounds__(FusedSizes<head_size>::warps* warp_size, 2)
    fused_attention(const __grid_constant__ FusedAttention work) {
    start_next_kernel();
    if constexpr (is_compiled<Tier::bf16>) {
        const Attention& attention = work.attention;
        const RowEntry* entries = attention.tables.rows + work.first_row;
        const int first_split = work.first_row == 0 ? 0 : entries[-1].splits_end;
        const int items = (entries[work.rows - 1].splits_end - first_split) * attention.kv_heads *
                          ceil_div(attention.heads / attention.kv_heads, int{block_queries});
#pragma unroll 1
        for (auto index = static_cast<int>(blockIdx.x); index < items; index += static_cast<int>(gridDim.x)) {
            attend<head_size, int8>(work, find_item(work, index, first_split));
            __syncthreads();
        }
    }
    await_previous_kernel();  // an idle block holds its place; see tile_product.cu
}

template <int head_size>
void launch_sized(const Queue& queue, const FusedAttention& work) {
    const PageLayout& layout = work.attention.layout;
    const bool shares_with_products = work.rows <= max_tile_tokens && queue.overlap;
    const int blocks = queue.hardware.multiprocessors * (shares_with_products ? 1 : 2);
    // With over a third of the shared memory, its blocks cannot pile up.
    const std::size_t bytes =
        std::max(FusedSizes<head_size>::bytes, shares_with_products ? queue.hardware.shared_bytes / 3 : 0);
    launch(
        queue,
        layout.int8_keys || layout.int8_values ? fused_attention<head_size, true> : fused_attention<head_size, false>,
        {dim3(blocks), FusedSizes<head_size>::warps * warp_size, bytes, true}, work);
}

}  // namespace

void launch_fused_attention(const Queue& queue, const FusedAttention& work) {
    const int size = work.attention.head_size;
    (size == 64 ? launch_sized<64> : size == 128 ? launch_sized<128> : launch_sized<256>)(queue, work);
}

}  // namespace qwenrt::cuda
