#include "cuda/testbed.h"

#include <algorithm>
#include <array>

#include "cuda/emulated/checked_machine.h"

namespace qwenrt::test {

using namespace emulator::gpus;

std::vector<TestGpu> tier_gpus() {
    return {{t1000.name}, {sm_75.name}, {sm_90.name, GpuTier::ampere}, {sm_86.name}, {sm_90.name}};
}

std::vector<TestGpu> all_gpus() {
    return {{t1000.name}, {sm_75.name}, {sm_80.name}, {sm_86.name}, {sm_90.name}, {sm_120.name}};
}

TestGpu best_gpu() { return {sm_90.name}; }

reference::Budget default_budget() { return reference::Budget::small; }

struct Testbed::State : CheckedMachine {
    using CheckedMachine::CheckedMachine;
};

Testbed::Testbed(const TestGpu& gpu) {
    const std::array profiles{t1000, sm_75, sm_80, sm_86, sm_90, sm_120};
    emulator::GpuProfile profile = *std::ranges::find(profiles, gpu.name, &emulator::GpuProfile::name);
    // Small matrices then take each form of tiles and several strips to a block, and no time goes to idle blocks.
    if (profile.architecture >= 80) profile.multiprocessors = profile.architecture == 90 ? 3 : 2;
    state_ = std::make_unique<State>(emulator::Setup{.gpus = {profile}});
}

Testbed::~Testbed() = default;

std::uint64_t Testbed::used_bytes() const { return state_->used_bytes(0); }

}  // namespace qwenrt::test
