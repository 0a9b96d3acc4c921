// Watches and disturbs the allocations of a whole test program: operator new on every thread, and the library's mmap.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace qwenrt::test {

using Work = std::function<void()>;
// Gets the number of each allocation, from 0, and returns whether it fails. It must not allocate.
using AllocationHook = std::function<bool(std::int64_t number)>;

void run_hooked(const AllocationHook& hook, const Work& work);

// Lets operator new give out this much more than it has, as a limit on the process would.
void run_within(std::int64_t bytes, const Work& work);

// The numbers of the allocations in `work` that are the first or the last from their place in the code.
// With the variable QWENRT_EVERY_ALLOCATION, all numbers.
std::vector<std::int64_t> allocation_places(const Work& work);

// The allocations, mappings, descriptors and threads that `work` leaves behind, in words. Empty if there are none.
std::string leaks_of(const Work& work);

}  // namespace qwenrt::test
