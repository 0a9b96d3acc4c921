// The GPUs that these tests run on: emulated ones in one program, the real GPU 0 in the other.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "reference/operator_suite.h"

namespace qwenrt::test {

struct TestGpu {
    std::string name;
    GpuTier tier = GpuTier::automatic;
    bool as_geforce = false;  // whether long prompts take the int8 kernel, whatever the GPU is
};

// Without a GPU, these end the program as skipped.
// One for each tier, and for each route of the newest.
std::vector<TestGpu> tier_gpus();
// Those and any others.
std::vector<TestGpu> all_gpus();
TestGpu best_gpu();

reference::Budget default_budget();

// While it lives, its GPU is GPU 0. At its end, the emulator must have seen no fault and no leak.
class Testbed {
public:
    explicit Testbed(const TestGpu& gpu);
    ~Testbed();

    [[nodiscard]] std::uint64_t used_bytes() const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace qwenrt::test
