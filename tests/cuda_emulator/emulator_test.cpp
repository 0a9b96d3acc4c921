// The emulator notices each kind of mistake that it is meant to.
#include <unistd.h>

#include <algorithm>
#include <array>

#include "cuda/intrinsics.cuh"
#include "cuda_emulator/machine.h"
#include "cuda_emulator/tensor_core.h"
#include "support/catch.h"

using namespace qwenrt::cuda;
using namespace qwenrt::emulator;

namespace {

constexpr int words = 64;
using Words = std::array<int, words>;
using TestKernel = void (*)(int*);

// A GPU with one stream and one allocation, which every kernel receives.
struct Bench {
    explicit Bench(const GpuProfile& gpu = gpus::sm_90, Order order = Order::forward)
        : machine({.gpus = {gpu, gpu}, .order = order}) {
        REQUIRE(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
        REQUIRE(cudaMalloc(reinterpret_cast<void**>(&data), sizeof(Words)) == cudaSuccess);
    }

    cudaError_t launch(TestKernel kernel, int threads = words, std::size_t shared_bytes = sizeof(Words),
                       dim3 blocks = 1) {
        cudaLaunchAttribute attribute{cudaLaunchAttributeProgrammaticStreamSerialization, {overlap ? 1 : 0}};
        const cudaLaunchConfig_t config{blocks, dim3(threads), shared_bytes, stream, &attribute, 1};
        return cudaLaunchKernelEx(&config, kernel, data);
    }

    Words result() {
        Words values{};
        cudaMemcpyAsync(values.data(), data, sizeof values, cudaMemcpyDeviceToHost, stream);
        return values;
    }

    std::string faults_of(TestKernel kernel) {
        launch(kernel);
        cudaStreamSynchronize(stream);
        return machine.faults();
    }

    Machine machine;
    cudaStream_t stream = nullptr;
    int* data = nullptr;
    bool overlap = false;
};

int* shared_words() { return reinterpret_cast<int*>(shared_memory()); }

template <bool with_barrier>
void broadcast(int* out) {
    if (threadIdx.x == 0) shared_words()[0] = 7;
    if (with_barrier) __syncthreads();
    out[threadIdx.x] = shared_words()[0];
}

void increment(int* out) {
    await_previous_kernel();
    ++out[threadIdx.x];
}

void __launch_bounds__(64) bounded(int* /*out*/) {}

}  // namespace

TEST_CASE("A missing barrier gives poison in another order") {
    CHECK(Bench(gpus::sm_90, Order::forward).faults_of(broadcast<false>).empty());
    Bench bench(gpus::sm_90, Order::reversed);
    bench.launch(broadcast<false>);
    CHECK(std::ranges::count(bench.result(), -1) == words - 1);
    bench.launch(broadcast<true>);
    CHECK(std::ranges::count(bench.result(), 7) == words);
}

TEST_CASE("A seed decides the shuffled order") {
    const auto arrivals = [](Order order) {
        Bench bench(gpus::sm_90, order);
        bench.launch([](int* out) { out[threadIdx.x] = shared_words()[0]++; });
        return bench.result();
    };
    CHECK(std::ranges::is_sorted(arrivals(Order::forward)));
    CHECK(std::ranges::is_sorted(arrivals(Order::reversed), std::greater{}));
    CHECK(arrivals(Order::shuffled) == arrivals(Order::shuffled));
    CHECK(arrivals(Order::shuffled) != arrivals(Order::forward));
}

TEST_CASE("Kernel faults are reported by kind") {
    const auto [report, kernel] = GENERATE(table<std::string, TestKernel>({
        {"offset 256 of 256 bytes on GPU 0", [](int* out) { out[0] = out[threadIdx.x + 1]; }},
        {"offset 256 of 256 bytes on GPU 0", [](int* out) { out[threadIdx.x + 1] = 0; }},
        {"out-of-bounds access to 4 bytes at offset -4", [](int* out) { __ldg(out - 1); }},
        {"offset 256 of 256 bytes of shared memory", [](int* out) { out[0] = shared_words()[words]; }},
        {"misaligned", [](int* out) { out[0] = reinterpret_cast<int4*>(out + 1)->x; }},
        {"misaligned", [](int* out) { copy_async(shared_words() + 1, out); }},
        {"leaves it out", [](int*) { __syncwarp(0xffff); }},
        {"outside mask", [](int*) { __shfl_sync(1U << threadIdx.x % 32, 0, 5); }},
        {"lane 31 has returned", [](int*) { threadIdx.x == 31 ? void() : __syncwarp(); }},
        {"lane 31 is at the barrier", [](int*) { threadIdx.x == 31 ? __syncthreads() : __syncwarp(); }},
        {"with mask 0x00000003", [](int*) { __syncwarp(threadIdx.x == 1 ? 3 : ~0U); }},
        {"at the one in", [](int*) { __syncthreads({__FILE__, threadIdx.x < 32 ? 1 : 2}); }},
    }));
    Bench bench;
    CHECK_THAT(bench.faults_of(kernel), ContainsSubstring(report));
    CHECK(bench.launch(increment) == cudaErrorLaunchFailure);
}

TEST_CASE("The reversed order guards the start of an allocation") {
    CHECK_THAT(Bench(gpus::sm_90, Order::reversed).faults_of([](int* out) { out[-1] = 0; }),
               ContainsSubstring("offset -4 of 256 bytes"));
}

TEST_CASE("An instruction needs a GPU that has it") {
    const TestKernel multiply = [](int*) {
        int sums[4] = {};
        mma_s8_m8n8k16(sums[0], sums[1], 0, 0);
        mma_s8_m16n8k16(sums, 0, 0, 0);
    };
    CHECK_THAT(Bench(gpus::t1000).faults_of(multiply), ContainsSubstring("without tensor cores"));
    CHECK_THAT(Bench(gpus::sm_75).faults_of(multiply), ContainsSubstring("needs sm_80"));
    CHECK(Bench(gpus::sm_80).faults_of(multiply).empty());
}

TEST_CASE("An asynchronous copy is poison until the wait that covers it") {
    Bench bench;
    cudaMemsetAsync(bench.data, 0, sizeof(Words), bench.stream);
    const TestKernel copy_twice = [](int* out) {
        for (int group = 0; group < 2; ++group) {
            shared_words()[4 * group] = 5;
            copy_async(shared_words() + 4 * group, out + 4);
            copy_async_commit();
        }
        copy_async_wait<1>();
        out[0] = shared_words()[0];
        out[1] = shared_words()[4];
    };
    bench.launch(copy_twice, 1);
    CHECK(bench.result() == Words{0, -1});
}

TEST_CASE("A dependent launch starts before the previous kernel") {
    Bench bench;
    bench.overlap = true;
    cudaMemsetAsync(bench.data, 0, sizeof(Words), bench.stream);
    for (int i = 0; i < 3; ++i) bench.launch(increment);
    bench.launch([](int* out) {
        const int too_early = out[1];
        await_previous_kernel();
        out[0] = too_early;
    });
    const Words values = bench.result();
    CHECK(values[1] == 3);
    CHECK(values[0] == 2);
    CHECK_THAT(bench.faults_of(broadcast<true>), ContainsSubstring("without await_previous_kernel"));
}

TEST_CASE("Launches keep to the kernel's and the GPU's limits") {
    Bench bench(gpus::sm_86);
    CHECK(bench.launch(bounded, 64) == cudaSuccess);
#ifndef __clang__
    CHECK(bench.launch(bounded, 96) != cudaSuccess);
#endif
    CHECK(bench.launch(increment, 1056) != cudaSuccess);
    CHECK(bench.launch(bounded, 32, 0, dim3(0)) != cudaSuccess);
    CHECK(bench.launch(bounded, 32, 0, dim3(1, 65536)) != cudaSuccess);
    CHECK(bench.launch(bounded, 32, 49 << 10) != cudaSuccess);
    CHECK(cudaFuncSetAttribute(bounded, cudaFuncAttributeMaxDynamicSharedMemorySize, 100 << 10) != cudaSuccess);
    CHECK(cudaFuncSetAttribute(bounded, cudaFuncAttributeMaxDynamicSharedMemorySize, 99 << 10) == cudaSuccess);
    CHECK(bench.launch(bounded, 32, 49 << 10) == cudaSuccess);
    cudaSetDevice(1);
    CHECK(bench.launch(bounded) == cudaErrorInvalidResourceHandle);
}

TEST_CASE("Device memory starts as poison, and only its own GPU reaches it") {
    Bench bench;
    CHECK(std::ranges::count(bench.result(), -1) == words);
    std::array<int, 2> ends{};
    REQUIRE(pipe(ends.data()) == 0);
    CHECK(write(ends[1], bench.data, 4) == -1);  // a system call reports what would be a crash
    for (const int end : ends) close(end);

    cudaSetDevice(1);
    cudaStreamCreateWithFlags(&bench.stream, cudaStreamNonBlocking);
    CHECK_THAT(bench.faults_of(increment), ContainsSubstring("offset 0 of 256 bytes on GPU 0"));
}

TEST_CASE("Work waits for a synchronization, but an upload reads the host's memory at once") {
    Bench bench;
    int value = 1;
    cudaMemcpyAsync(bench.data, &value, sizeof value, cudaMemcpyHostToDevice, bench.stream);
    bench.launch(increment);
    value = 7;
    CHECK(bench.machine.counters().kernels_run == 0);
    cudaStreamSynchronize(bench.stream);
    CHECK(bench.machine.counters().kernels_run == 1);
    CHECK(bench.result()[0] == 2);
}

TEST_CASE("A graph keeps the arguments that it captured") {
    Bench bench;
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    cudaStreamBeginCapture(bench.stream, cudaStreamCaptureModeThreadLocal);
    bench.launch(increment);
    SECTION("replays") {
        REQUIRE(cudaStreamEndCapture(bench.stream, &graph) == cudaSuccess);
        REQUIRE(cudaGraphInstantiate(&executable, graph) == cudaSuccess);
        for (int i = 0; i < 3; ++i) cudaGraphLaunch(executable, bench.stream);
        CHECK(bench.result()[0] == 2);
        cudaFree(bench.data);
        cudaGraphLaunch(executable, bench.stream);
        CHECK(cudaStreamSynchronize(bench.stream) == cudaErrorLaunchFailure);
        CHECK_THAT(bench.machine.faults(), ContainsSubstring("freed"));
    }
    SECTION("refuses to allocate or wait") {
        void* more = nullptr;
        CHECK(cudaMalloc(&more, 16) == cudaErrorStreamCaptureUnsupported);
        CHECK(cudaStreamSynchronize(bench.stream) == cudaErrorStreamCaptureUnsupported);
        CHECK(cudaStreamEndCapture(bench.stream, &graph) == cudaErrorStreamCaptureInvalidated);
    }
}

TEST_CASE("A bulk copy arrives only when it is waited for") {
    const TestKernel copy = [](int* data) {
        auto* barrier = reinterpret_cast<std::uint64_t*>(shared_words() + 32);
        data[threadIdx.x] = 7;
        if (threadIdx.x == 0) init_copy_barrier(barrier);
        __syncwarp();
        copy_bulk(shared_words(), data, 32 * sizeof(int), barrier);
        const int early = shared_words()[threadIdx.x];
        await_copy_barrier(barrier, 0);
        data[32 + threadIdx.x] = threadIdx.x == 0 ? early : shared_words()[threadIdx.x];
    };
    {
        Bench bench;
        bench.launch(copy, 32);
        const Words result = bench.result();
        CHECK((result[32] != 7 && result[33] == 7));
    }
    CHECK_THAT(Bench(gpus::sm_80).faults_of(copy), ContainsSubstring("needs sm_90"));
    CHECK_THAT(Bench().faults_of([](int*) { await_copy_barrier(reinterpret_cast<std::uint64_t*>(shared_words()), 0); }),
               ContainsSubstring("never started"));
}

TEST_CASE("Pinned memory is read late, and a stream that is waited for runs on as far as it can") {
    Bench bench;
    int* pinned = nullptr;
    cudaStream_t other = nullptr;
    cudaEvent_t copied = nullptr;
    REQUIRE(cudaHostAlloc(reinterpret_cast<void**>(&pinned), 2 * sizeof(int), cudaHostAllocMapped) == cudaSuccess);
    REQUIRE(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking) == cudaSuccess);
    REQUIRE(cudaEventCreateWithFlags(&copied, cudaEventDisableTiming) == cudaSuccess);
    cudaMemcpyAsync(bench.data, pinned, sizeof(int), cudaMemcpyHostToDevice, other);
    cudaEventRecord(copied, other);
    cudaMemcpyAsync(bench.data + 1, pinned + 1, sizeof(int), cudaMemcpyHostToDevice, other);
    pinned[0] = 5;
    pinned[1] = 6;
    CHECK(bench.result()[0] != 5);
    cudaStreamWaitEvent(bench.stream, copied, 0);
    const Words result = bench.result();
    CHECK((result[0] == 5 && result[1] == 6));
}

TEST_CASE("A tensor core drops what lies 25 places below its greatest term, and a subnormal counts as large") {
    const auto sum = [](std::uint16_t first_weight, float first_input) {
        const FactorBits weights = {{first_weight}, {qwenrt::float_to_f16(0x1p-14F)}};
        const FactorBits inputs = {{qwenrt::float_to_f16(first_input)}, {qwenrt::float_to_f16(0x1p-12F)}};
        float sums[tensor_lines] = {};
        add_block(sums, Factors(weights, false), 0, Factors(inputs, false));
        return sums[0];
    };
    CHECK(sum(qwenrt::float_to_f16(0x1p-10F), 1) == 0x1p-10F + 0x1p-26F);
    CHECK(sum(qwenrt::float_to_f16(0x1p-24F), 0x1p14F) == 0x1p-10F);
}
