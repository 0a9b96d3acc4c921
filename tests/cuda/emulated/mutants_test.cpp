// This program's kernels are broken on purpose (see CMakeLists.txt). Checks that pass on the real ones must fail.
#include "cuda/cuda_device.h"
#include "cuda_emulator/machine.h"
#include "support/catch.h"

namespace qwenrt::test {
namespace {

reference::DeviceUnderTest device(GpuTier tier = GpuTier::ampere) {
    return cuda_device({"mutant", tier}, reference::Budget::small);
}

TEST_CASE("a removed barrier fails the suite") {
    const emulator::Machine machine({.gpus = {emulator::gpus::sm_90}});
    CHECK_THROWS_AS(reference::check_copy_page(device()), reference::Mismatch);
}

TEST_CASE("reading one row past the weights fails the suite, although no result uses it") {
    const emulator::Machine machine({.gpus = {emulator::gpus::sm_90}});
    CHECK_THROWS_WITH(reference::check_linear(device(), TensorType::q4_0), ContainsSubstring("out-of-bounds access"));
}

TEST_CASE("asking for too little shared memory fails the suite") {
    const emulator::Machine machine({.gpus = {emulator::gpus::sm_90}});
    CHECK_THROWS_WITH(reference::check_candidates(device()), ContainsSubstring("bytes of shared memory"));
}

TEST_CASE("waiting for the wrong phase of a bulk copy fails the suite") {
    const emulator::Machine machine({.gpus = {emulator::gpus::sm_90}});
    CHECK_THROWS_WITH(reference::check_linear(device(GpuTier::bf16), TensorType::q4_0),
                      ContainsSubstring("copy under way"));
}

TEST_CASE("what the mutations do not reach still passes") {
    const emulator::Machine machine({.gpus = {emulator::gpus::sm_90}});
    CHECK_NOTHROW(reference::check_mixed_linear(device()));
}

}  // namespace
}  // namespace qwenrt::test
