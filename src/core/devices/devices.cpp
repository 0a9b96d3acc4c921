#include "core/devices/devices.h"

#include <algorithm>
#include <cstdlib>

#include "core/base/ascii.h"
#include "core/base/boundary.h"
#include "core/base/fail.h"
#include "core/base/platform/host.h"
#include "core/formats/settings.h"

namespace qwenrt {
namespace {

constexpr int oldest_architecture = 75;
constexpr std::string_view free_the_gpu = "close the programs that nvidia-smi lists for it";

std::optional<std::string> variable(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

// `names` are in the enumeration's order.
template <class Choice>
Choice choice_from_environment(const char* name, std::initializer_list<std::string_view> names) {
    const std::string value = ascii_lower(variable(name).value_or(""));
    if (value.empty()) return Choice::automatic;
    const auto* found = std::ranges::find(names, value);
    if (found != names.end()) return static_cast<Choice>(found - names.begin());
    std::string choices;
    for (const std::string_view choice : names) choices += fmt::format("{}{}", choices.empty() ? "" : ", ", choice);
    fail(ErrorCode::invalid_argument, "{} is {}, but it must be one of {}", name, excerpt(value), choices);
}

std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

DeviceInfo no_gpus(std::string problem, std::string remedy) {
    return {.name = "cuda", .problem = std::move(problem), .remedy = std::move(remedy)};
}

// A driver runs any toolkit of its own major version.
DeviceInfo explain_absence(const GpuSurvey& survey, const std::optional<std::string>& visible) {
    if (!survey.built) {
        return no_gpus("qwenrt was built without CUDA",
                       "install the CUDA toolkit, so that nvcc is found, and build again");
    }
    const int toolkit = survey.runtime_version / 1000;
    const std::string driver = fmt::format("NVIDIA driver {} or newer", toolkit >= 13 ? 580 : 525);
    if (survey.driver_version == 0) {
        return no_gpus("no NVIDIA driver is installed",
                       fmt::format("if there is a GPU, install {}; start a container with --gpus all", driver));
    }
    if (survey.driver_version / 1000 < toolkit) {
        return no_gpus(fmt::format("the driver is too old: it supports CUDA {}, and this build uses {}",
                                   version_text(survey.driver_version), version_text(survey.runtime_version)),
                       fmt::format("install {}, or build with the older toolkit", driver));
    }
    if (visible && survey.failure.find("no CUDA-capable device") != std::string::npos) {
        return no_gpus(fmt::format("CUDA_VISIBLE_DEVICES is {}, which leaves no GPU in view", excerpt(*visible)),
                       "unset it, or set it to a number that nvidia-smi -L lists");
    }
    return no_gpus(fmt::format("the driver lists no GPU ({})", survey.failure),
                   "check that nvidia-smi shows one; after a driver update, reboot");
}

DeviceInfo diagnose_gpu(const Gpu& gpu, int ordinal) {
    DeviceInfo info{gpu_name(ordinal), fmt::format("{}, sm_{}", gpu.name, gpu.architecture), gpu.total_bytes,
                    gpu.free_bytes};
    if (gpu.failure.find("out of memory") != std::string::npos) {
        info.problem = "its memory is taken, so it could not be opened";
        info.remedy = free_the_gpu;
    } else if (!gpu.has_kernels && gpu.architecture > 0 && gpu.architecture < oldest_architecture) {
        info.problem = fmt::format("the GPU is too old: it is sm_{}, and the kernels need sm_{}", gpu.architecture,
                                   oldest_architecture);
        info.remedy = "use a GTX 16, RTX 20, Quadro T or newer GPU";
    } else if (!gpu.failure.empty()) {
        info.problem = fmt::format("it could not be opened ({})", gpu.failure);
        info.remedy = "check with nvidia-smi that it is healthy, and not held in exclusive mode";
    } else if (!gpu.has_kernels) {
        info.problem = fmt::format("this build has no kernels that the driver can load on sm_{}", gpu.architecture);
        info.remedy = fmt::format("build again with -DQWENRT_CUDA_ARCHITECTURES={}", gpu.architecture);
    } else if (gpu.free_bytes <= gpu_margin(gpu.total_bytes)) {
        info.problem =
            fmt::format("its memory is taken: {} of {} is free", size_text(gpu.free_bytes), size_text(gpu.total_bytes));
        info.remedy = free_the_gpu;
    }
    return info;
}

}  // namespace

Device device_from_environment() { return choice_from_environment<Device>("QWENRT_DEVICE", {"auto", "cpu", "cuda"}); }

Isa isa_from_environment() {
    return choice_from_environment<Isa>("QWENRT_ISA", {"auto", "portable", "avx2", "avxvnni", "avx512", "neon"});
}

std::vector<DeviceInfo> diagnose_gpus(const GpuSurvey& survey, const std::optional<std::string>& visible) {
    if (survey.gpus.empty()) return {explain_absence(survey, visible)};
    std::vector<DeviceInfo> gpus;
    for (const Gpu& gpu : survey.gpus) gpus.push_back(diagnose_gpu(gpu, static_cast<int>(gpus.size())));
    return gpus;
}

std::vector<DeviceInfo> list_gpus() { return diagnose_gpus(survey_gpus(), variable("CUDA_VISIBLE_DEVICES")); }

std::vector<DeviceInfo> list_devices() {
    return at_boundary({"list the devices"}, [] {
        std::vector<DeviceInfo> devices =
            device_from_environment() == Device::cpu
                ? std::vector{no_gpus("QWENRT_DEVICE is cpu, which hides every GPU", "unset it")}
                : list_gpus();
        const HostMemory memory = host_memory();
        devices.insert(devices.begin(), {"cpu", describe_cpu(usable_isa(isa_from_environment())), memory.total_bytes,
                                         memory.available_bytes});
        return devices;
    });
}

std::uint64_t gpu_margin(std::uint64_t total_bytes) { return std::min<std::uint64_t>(total_bytes / 16, 1 << 30); }

std::string gpu_name(int ordinal) { return fmt::format("cuda:{}", ordinal); }

std::string size_text(std::uint64_t bytes) {
    const double mib = static_cast<double>(bytes) / (1 << 20);
    return mib < 1024 ? fmt::format("{:.{}f} MiB", mib, mib < 10 ? 2 : 0) : fmt::format("{:.2f} GiB", mib / 1024);
}

}  // namespace qwenrt
