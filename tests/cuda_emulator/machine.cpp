// The machine, its GPUs and the runtime's errors.
#include <fmt/core.h>

#include <stdexcept>
#include <utility>

#include "cuda_emulator/runtime.h"

namespace qwenrt::emulator {
namespace {

constexpr int oldest_built_architecture = 75;

std::recursive_mutex runtime_mutex;
std::optional<Runtime> installed;
thread_local cudaError_t last_error = cudaSuccess;
thread_local int selected_ordinal = 0;

void require_gpus(const Runtime& state) {
    if (state.setup.driver_version < CUDART_VERSION) throw Refusal{cudaErrorInsufficientDriver};
    if (state.gpus.empty()) throw Refusal{cudaErrorNoDevice};
}

void require_ordinal(const Runtime& state, int ordinal) {
    require_gpus(state);
    if (ordinal < 0 || ordinal >= std::ssize(state.gpus)) throw Refusal{cudaErrorInvalidDevice};
}

}  // namespace

Machine::Machine(Setup setup) {
    if (installed) throw std::logic_error("only one emulated machine can exist at a time");
    installed.emplace(std::move(setup));
    last_error = cudaSuccess;
    selected_ordinal = 0;
}

Machine::~Machine() { installed.reset(); }

Counters Machine::counters() const { return installed->counters; }
std::uint64_t Machine::used_bytes(int ordinal) const { return installed->gpus.at(ordinal).used_bytes; }
std::string Machine::faults() const { return installed->faults; }
void Machine::fail_allocation_after(int successes) { installed->allocations_before_failure = successes; }
void Machine::withhold(int ordinal, std::uint64_t bytes) { installed->gpus.at(ordinal).withheld_bytes = bytes; }

Runtime::Runtime(Setup chosen_setup)
    : setup(std::move(chosen_setup)),
      blocks{Block(setup.order, setup.seed + 1), Block(setup.order, setup.seed + 2)},
      random(setup.seed) {
    for (const GpuProfile& profile : setup.gpus) gpus.push_back({profile});
}

void Runtime::misuse(cudaError_t status, const std::string& problem) {
    faults += problem + "\n";
    throw Refusal{status};
}

Gpu& Runtime::current_gpu() {
    require_gpus(*this);
    Gpu& gpu = gpus[selected_ordinal];
    if (gpu.faulted) throw Refusal{cudaErrorLaunchFailure};
    return gpu;
}

void Runtime::count_allocation() {
    ++counters.allocations;
    if (allocations_before_failure >= 0 && allocations_before_failure-- == 0) throw Refusal{cudaErrorMemoryAllocation};
    ++counters.live_objects;
}

Runtime& runtime() {
    if (!installed) throw std::logic_error("the CUDA runtime was called without an emulator::Machine");
    return *installed;
}

int current_ordinal() { return selected_ordinal; }

cudaError_t call(const std::function<void(Runtime&)>& body) {
    const std::lock_guard lock(runtime_mutex);
    ++runtime().counters.runtime_calls;
    try {
        body(runtime());
        return cudaSuccess;
    } catch (const Refusal& refusal) {
        return last_error = refusal.status;
    }
}

cudaError_t get_attributes(cudaFuncAttributes* attributes) {
    return call([&](Runtime& state) {
        const int architecture = state.current_gpu().profile.architecture;
        if (architecture < oldest_built_architecture) throw Refusal{cudaErrorNoKernelImageForDevice};
        attributes->ptxVersion = architecture;
    });
}

}  // namespace qwenrt::emulator

using namespace qwenrt::emulator;

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t status) {
    switch (status) {
        case cudaErrorMemoryAllocation:
            return "out of memory";
        case cudaErrorInsufficientDriver:
            return "CUDA driver version is insufficient for CUDA runtime version";
        case cudaErrorNoDevice:
            return "no CUDA-capable device is detected";
        case cudaErrorNoKernelImageForDevice:
            return "no kernel image is available for execution on the device";
        default:
            const std::lock_guard lock(runtime_mutex);
            thread_local std::string text;
            text = fmt::format("error {}: {}", static_cast<int>(status), runtime().faults);
            return text.c_str();
    }
}

cudaError_t cudaDriverGetVersion(int* version) {
    return call([&](Runtime& state) { *version = state.setup.driver_version; });
}

cudaError_t cudaGetDeviceCount(int* count) {
    return call([&](Runtime& state) {
        require_gpus(state);
        *count = static_cast<int>(state.gpus.size());
    });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int ordinal) {
    return call([&](Runtime& state) {
        require_ordinal(state, ordinal);
        const GpuProfile& gpu = state.gpus[ordinal].profile;
        *properties = {.totalGlobalMem = gpu.memory_bytes,
                       .major = gpu.architecture / 10,
                       .minor = gpu.architecture % 10,
                       .multiProcessorCount = gpu.multiprocessors,
                       .l2CacheSize = (gpu.multiprocessors > 100 ? 40 : 2) << 20,
                       .sharedMemPerBlockOptin = static_cast<std::size_t>(gpu.shared_kib) << 10,
                       .pciDomainID = 0xe111};  // on none of this machine's buses
        gpu.name.copy(properties->name, sizeof properties->name - 1);
    });
}

cudaError_t cudaGetDevice(int* ordinal) {
    return call([&](Runtime& state) {
        require_gpus(state);
        *ordinal = selected_ordinal;
    });
}

cudaError_t cudaSetDevice(int ordinal) {
    return call([&](Runtime& state) {
        require_ordinal(state, ordinal);
        selected_ordinal = ordinal;
    });
}
