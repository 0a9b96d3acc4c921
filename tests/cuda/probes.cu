#include <type_traits>

#include "cuda/intrinsics.cuh"
#include "cuda/launch.cuh"
#include "cuda/probes.h"

namespace qwenrt::test {
namespace {

using namespace cuda;
using Word = std::uint32_t;

constexpr bool has_ampere = is_compiled<Tier::ampere>;
constexpr bool has_turing = is_compiled<Tier::turing> || has_ampere;

// `steps` is the registers that B takes.
template <int m, int steps, class Sum, bool bf16 = false>
__global__ void multiply(const Word* in, Word* out) {
    const int g = threadIdx.x / 4;
    const int t = threadIdx.x % 4;
    constexpr int row_words = 4 * steps;
    const Word* b = in + (m + g) * row_words + t;
    const auto* before = reinterpret_cast<const Sum*>(in + (m + 8) * row_words);
    Word a[4] = {};
    Sum c[4] = {};
    for (int i = 0; i < steps * m / 8; ++i) a[i] = in[(g + i % 2 * 8) * row_words + i / 2 * 4 + t];
    for (int i = 0; i < m / 4; ++i) c[i] = before[(g + i / 2 * 8) * 8 + 2 * t + i % 2];

    constexpr bool bytes = std::is_same_v<Sum, int>;
    if constexpr (has_turing && bytes && m == 8) mma_s8_m8n8k16(c[0], c[1], a[0], b[0]);
    if constexpr (has_ampere && bytes && m == 16 && steps == 1) mma_s8_m16n8k16(c, a[0], a[1], b[0]);
    if constexpr (has_ampere && bytes && steps == 2) mma_s8_m16n8k32(c, a, b[0], b[4]);
    if constexpr (has_turing && !bytes && steps == 1) mma_f16_m16n8k8(c, a[0], a[1], b[0]);
    if constexpr (has_ampere && !bytes && steps == 2 && !bf16) mma_f16_m16n8k16(c, a, b[0], b[4]);
    if constexpr (has_ampere && bf16) mma_bf16_m16n8k16(c, a, b[0], b[4]);
    for (int i = 0; i < m / 4; ++i) reinterpret_cast<Sum*>(out)[(g + i / 2 * 8) * 8 + 2 * t + i % 2] = c[i];
}

template <bool transposed>
__global__ void load_four_matrices(const Word* in, Word* out) {
    // Rows lie in reverse, so each lane's own address must count.
    uint4* row = reinterpret_cast<uint4*>(shared_memory()) + 31 - threadIdx.x;
    *row = reinterpret_cast<const uint4*>(in)[threadIdx.x];
    __syncwarp();
    Word registers[4] = {};
    if constexpr (has_turing && transposed) load_matrices_transposed(registers, row);
    if constexpr (has_turing && !transposed) load_matrices(registers, row);
    for (int i = 0; i < 4; ++i) out[32 * i + threadIdx.x] = registers[i];
}

__global__ void transpose_four_matrices(const Word* in, Word* out) {
    if constexpr (has_turing) {
        for (int i = 0; i < 4; ++i) out[32 * i + threadIdx.x] = transpose_matrix(in[32 * i + threadIdx.x]);
    }
}

template <bool streaming>
__global__ void reverse_loaded(const Word* in, Word* out) {
    start_next_kernel();
    prefetch_l2(in, probe_words * sizeof(Word));
    await_previous_kernel();
    const uint4* piece = reinterpret_cast<const uint4*>(in) + 31 - threadIdx.x;
    reinterpret_cast<uint4*>(out)[threadIdx.x] = streaming ? load_streaming(piece) : load_in_place(piece);
}

template <bool with_zeros>
__global__ void reverse_async(const Word* in, Word* out) {
    auto* pieces = reinterpret_cast<uint4*>(shared_memory());
    const uint4* piece = reinterpret_cast<const uint4*>(in) + threadIdx.x;
    with_zeros ? copy_async_or_zero(pieces + threadIdx.x, piece, threadIdx.x % 2 == 1)
               : copy_async(pieces + threadIdx.x, piece);
    copy_async_commit();
    copy_async_commit();
    copy_async_wait<1>();
    __syncthreads();
    reinterpret_cast<uint4*>(out)[threadIdx.x] = pieces[31 - threadIdx.x];
}

__global__ void reverse_bulk(const Word* in, Word* out) {
    if (!has_bulk_copies()) return;
    auto* pieces = reinterpret_cast<uint4*>(shared_memory());
    auto* barrier = reinterpret_cast<std::uint64_t*>(pieces + 16);
    if (threadIdx.x == 0) init_copy_barrier(barrier);
    for (unsigned half = 0; half < 2; ++half) {
        __syncwarp();
        copy_bulk(pieces, reinterpret_cast<const uint4*>(in) + 16 * half, 16 * sizeof(uint4), barrier);
        await_copy_barrier(barrier, half);
        if (threadIdx.x < 16) reinterpret_cast<uint4*>(out)[31 - 16 * half - threadIdx.x] = pieces[threadIdx.x];
    }
}

template <Probe probe>
__global__ void evaluate(const Word* in, Word* out) {
    if (threadIdx.x != 0) return;
    if constexpr (probe == Probe::pack_bf16) *out = pack_bf16(__uint_as_float(in[0]), __uint_as_float(in[1]));
    if constexpr (probe == Probe::twice) *out = twice(in[0], static_cast<int>(in[1]));
    if constexpr (probe == Probe::fast_exp2) *out = __float_as_uint(fast_exp2(__uint_as_float(in[0])));
    if constexpr (probe == Probe::fma_bf16 && has_ampere) *out = fma_bf16(in[0], in[1], in[2]);
}

}  // namespace

std::vector<Word> run_probe(Probe probe, const std::vector<Word>& in) {
    void (*const kernels[])(const Word*, Word*) = {multiply<8, 1, int>,        multiply<16, 1, int>,
                                                   multiply<16, 2, int>,       multiply<16, 1, float>,
                                                   multiply<16, 2, float>,     multiply<16, 2, float, true>,
                                                   load_four_matrices<false>,  load_four_matrices<true>,
                                                   transpose_four_matrices,    reverse_loaded<true>,
                                                   reverse_loaded<false>,      reverse_async<false>,
                                                   reverse_async<true>,        reverse_bulk,
                                                   evaluate<Probe::pack_bf16>, evaluate<Probe::twice>,
                                                   evaluate<Probe::fast_exp2>, evaluate<Probe::fma_bf16>};
    std::vector<Word> out(probe_words);
    const std::size_t out_bytes = out.size() * sizeof(Word);
    const std::size_t in_bytes = in.size() * sizeof(Word);
    Queue queue;
    void* memory = nullptr;
    check(cudaStreamCreateWithFlags(&queue.stream, cudaStreamNonBlocking), "create a stream");
    check(cudaMalloc(&memory, out_bytes + in_bytes), "allocate");
    auto* words = static_cast<Word*>(memory);
    check(cudaMemsetAsync(words, 0, out_bytes, queue.stream), "clear");
    check(cudaMemcpyAsync(words + probe_words, in.data(), in_bytes, cudaMemcpyHostToDevice, queue.stream), "upload");
    launch(queue, kernels[static_cast<int>(probe)], {1, 32, out_bytes}, words + probe_words, words);
    check(cudaMemcpyAsync(out.data(), words, out_bytes, cudaMemcpyDeviceToHost, queue.stream), "download");
    check(cudaStreamSynchronize(queue.stream), "run a probe");
    check(cudaFree(memory), "free");
    check(cudaStreamDestroy(queue.stream), "destroy a stream");
    return out;
}

}  // namespace qwenrt::test
