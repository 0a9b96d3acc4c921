#include <cstdlib>
#include <iostream>

#include "cuda/cuda_backend.h"
#include "cuda/testbed.h"

namespace qwenrt::test {

TestGpu best_gpu() {
    const cuda::Survey found = cuda::survey();
    if (!found.gpus.empty()) return {found.gpus[0].name};
    std::cerr << "skipped: there is no GPU: " << found.failure << "\n";
    std::exit(77);
}

std::vector<TestGpu> tier_gpus() {
    const std::string name = best_gpu().name;
    const cuda::Hardware best = cuda::open_gpu(0);
    std::vector<TestGpu> gpus;
    for (const GpuTier tier : best.tiers()) gpus.push_back({name, tier});
    if (best.tier == GpuTier::bf16 && best.expands_prompts) gpus.push_back({name, best.tier, true});
    return gpus;
}

std::vector<TestGpu> all_gpus() { return {best_gpu()}; }

reference::Budget default_budget() { return reference::Budget::full; }

struct Testbed::State {};

Testbed::Testbed(const TestGpu& /*gpu*/) {}

Testbed::~Testbed() = default;

std::uint64_t Testbed::used_bytes() const {
    const cuda::Gpu gpu = cuda::survey().gpus.at(0);
    return gpu.total_bytes - gpu.free_bytes;
}

}  // namespace qwenrt::test
