#include "cuda/hardware.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "core/base/fail.h"
#include "cuda/cuda_backend.h"
#include "cuda/kernels.h"
#include "cuda/runtime.h"

namespace qwenrt::cuda {
namespace {

// The TU116 and TU117 chips report sm_75 and accept mma, but have no tensor cores. Only their names give them away.
bool lacks_tensor_cores(std::string_view name) {
    constexpr std::array marks{"GTX 16", "MX450",  "MX550",  " T400",  " T500",   " T550",
                               " T600",  " T1000", " T1200", " T2000", "CMP 30HX"};
    return std::ranges::any_of(marks, [&](const char* mark) { return name.find(mark) != std::string_view::npos; });
}

// `compiled_for` is below the GPU's own architecture when the driver has translated older PTX.
Tier tier_of(std::string_view name, int compiled_for) {
    if (compiled_for >= 80) return Tier::bf16;
    return compiled_for == 75 && !lacks_tensor_cores(name) ? Tier::turing : Tier::dp4a;
}

int architecture_of(const cudaDeviceProp& properties) { return properties.major * 10 + properties.minor; }

bool succeeded(cudaError_t status, std::string& failure) {
    ignore(status);
    if (status != cudaSuccess) failure = cudaGetErrorString(status);
    return status == cudaSuccess;
}

Gpu describe(int ordinal) {
    Gpu gpu;
    cudaDeviceProp properties{};
    if (!succeeded(cudaGetDeviceProperties(&properties, ordinal), gpu.failure)) return gpu;
    gpu.name = properties.name;
    gpu.architecture = architecture_of(properties);
    gpu.total_bytes = properties.totalGlobalMem;

    const DeviceScope scope(ordinal);
    if (!succeeded(scope.status(), gpu.failure)) return gpu;
    cudaFuncAttributes attributes{};
    const cudaError_t loaded = get_kernel_attributes(attributes);
    if (loaded == cudaErrorNoKernelImageForDevice || loaded == cudaErrorInvalidDeviceFunction ||
        loaded == cudaErrorUnsupportedPtxVersion) {
        ignore(loaded);
    } else {
        gpu.has_kernels = succeeded(loaded, gpu.failure);
    }
    std::size_t free = 0;
    std::size_t total = 0;
    if (succeeded(cudaMemGetInfo(&free, &total), gpu.failure)) gpu.free_bytes = free;
    return gpu;
}

}  // namespace

Survey survey() {
    Survey found{.built = true, .runtime_version = CUDART_VERSION};
    ignore(cudaDriverGetVersion(&found.driver_version));
    int count = 0;
    if (!succeeded(cudaGetDeviceCount(&count), found.failure)) return found;
    for (int ordinal = 0; ordinal < count; ++ordinal) found.gpus.push_back(describe(ordinal));
    return found;
}

Hardware open_gpu(int ordinal, Tier tier) {
    const DeviceScope scope(ordinal);
    if (scope.status() != cudaSuccess) {
        fail(scope.status() == cudaErrorMemoryAllocation ? ErrorCode::out_of_memory : ErrorCode::device,
             "cuda:{} could not be opened: {}; see qwen-inspect devices", ordinal, cudaGetErrorString(scope.status()));
    }
    cudaDeviceProp properties{};
    cudaFuncAttributes attributes{};
    int driver_version = 0;
    check(cudaGetDeviceProperties(&properties, ordinal), "report its properties");
    check(get_kernel_attributes(attributes), "load the kernels");
    check(cudaDriverGetVersion(&driver_version), "report the driver's version");

    // Graphs record dependent launches from CUDA 12.3 on.
    const bool graphs_overlap = std::min(driver_version, CUDART_VERSION) >= 12030;
    return {
        .ordinal = ordinal,
        .architecture = architecture_of(properties),
        .tier = tier == Tier::automatic ? tier_of(properties.name, attributes.ptxVersion) : tier,
        .expands_prompts = suits_expanded_prompts(properties.name, properties.totalGlobalMem),
        .dependent_launch = attributes.ptxVersion >= 90 && graphs_overlap,
        .multiprocessors = properties.multiProcessorCount,
        .shared_bytes = static_cast<int>(properties.sharedMemPerBlockOptin),
        .l2_bytes = properties.l2CacheSize,
    };
}

std::string bus_address(int ordinal) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, ordinal), "report its properties");
    return fmt::format("{:04x}:{:02x}:{:02x}.0", properties.pciDomainID, properties.pciBusID, properties.pciDeviceID);
}

}  // namespace qwenrt::cuda
