#include "core/tensor/search.h"

#include <cstring>

#include "core/base/platform/target_region.h"

namespace qwenrt {
namespace {

// The grids that are tried for a group. Distances are in steps of the grid.
struct Trials {
    int count;
    float first;         // how far the first trial moves an end
    float stride;        // and each further one
    float emphasis = 0;  // the further cost of an error in a weight of the group's usual size; grows with its square
};

// Tuned on trained weights: twice as many trials gain little.
constexpr Trials trials_for(const TypeTraits& type) {
    if (type.has_minimum) return type.bits == 4 ? Trials{4, -0.5F, 0.35F} : Trials{5, -0.8F, 0.35F};  // for each end
    // With so few levels, least squares alone would clip the large weights, which matter most.
    if (type.bits == 4) return {16, -1, 0.25F, 0.3F};
    if (type.bits == 5) return {16, -0.8F, 0.35F, 0.15F};
    return type.bits == 6 ? Trials{16, -0.6F, 0.5F} : Trials{8, 0, 1};
}

namespace portable {
constexpr int lanes = 4;
#include "core/tensor/search_kernel.h"
}  // namespace portable

#ifdef __x86_64__
QWENRT_BEGIN_TARGET("avx2")
namespace avx2 {
constexpr int lanes = 8;
#include "core/tensor/search_kernel.h"  // NOLINT(readability-duplicate-include)
}  // namespace avx2
QWENRT_END_TARGET

QWENRT_BEGIN_TARGET("avx512f")
namespace avx512 {
constexpr int lanes = 16;
#include "core/tensor/search_kernel.h"  // NOLINT(readability-duplicate-include)
}  // namespace avx512
QWENRT_END_TARGET
#endif

}  // namespace

std::vector<Search> searches() {
    std::vector<Search> found{portable::search};
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) found.push_back(avx2::search);
    if (__builtin_cpu_supports("avx512f")) found.push_back(avx512::search);
#endif
    return found;
}

}  // namespace qwenrt
