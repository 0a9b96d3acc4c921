// Picks the kernels for this processor, at run time.
#include "cpu/dispatch.h"

#include "core/base/fail.h"
#include "cpu/cpu_backend.h"

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__)
#include "core/base/platform/processors.h"
#endif

namespace qwenrt::cpu {
namespace {

#ifdef __x86_64__
// The builtins also check that the system saves the wide registers.
bool has_avx2() {
    __builtin_cpu_init();
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    const bool has_f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
    return has_f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

bool has_avxvnni() {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    return has_avx2() && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 && (eax & bit_AVXVNNI) != 0;
}

bool has_avx512() {
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512vnni");
}
#endif

bool is_intel() noexcept {
#ifdef __x86_64__
    __builtin_cpu_init();
    return __builtin_cpu_is("intel");
#else
    return false;
#endif
}

}  // namespace

const bool wants_several_streams = is_intel();
const bool has_spare_adders = !is_intel();

bool supports(Isa isa) {
#ifdef __x86_64__
    if (isa == Isa::avx2) return has_avx2();
    if (isa == Isa::avxvnni) return has_avxvnni();
    if (isa == Isa::avx512) return has_avx512();
#elif defined(__aarch64__)
    if (isa == Isa::neon) return has_arm_dot_product();
#endif
    return isa == Isa::automatic || isa == Isa::portable;
}

Isa best_isa() {
    for (const Isa isa : {Isa::avx512, Isa::avxvnni, Isa::avx2, Isa::neon}) {
        if (supports(isa)) return isa;
    }
    return Isa::portable;
}

std::string_view isa_name(Isa isa) {
    constexpr std::array<std::string_view, 6> names{"auto", "portable", "avx2", "avxvnni", "avx512", "neon"};
    return names[static_cast<std::size_t>(isa)];
}

Isa usable_isa(Isa wanted) {
    if (wanted == Isa::automatic) return best_isa();
    if (!supports(wanted)) {
        fail(ErrorCode::device, "this processor cannot run the {} kernels; set --isa or QWENRT_ISA to {} or auto",
             isa_name(wanted), isa_name(best_isa()));
    }
    return wanted;
}

Kernels kernels_for(Isa isa) {
    isa = usable_isa(isa);
#ifdef __x86_64__
    if (isa == Isa::avx2) return avx2_kernels();
    if (isa == Isa::avxvnni) return avxvnni_kernels();
    if (isa == Isa::avx512) {
        Kernels kernels = avx512_kernels();
        if (__builtin_cpu_supports("avx512bf16")) {
            kernels.products[static_cast<std::size_t>(TensorType::bf16)] = avx512_bf16_product();
        }
        return kernels;
    }
#elif defined(__aarch64__)
    if (isa == Isa::neon) return neon_kernels();
#endif
    return portable_kernels();
}

}  // namespace qwenrt::cpu
