// Runs a piece of work while its allocations fail.
#pragma once

#include "qwenrt/error.h"
#include "support/allocations.h"
#include "support/catch.h"

namespace qwenrt::test {

// Something to try while allocations fail. attempt() allocates only inside the library.
struct Trial {
    Work prepare = [] {};
    Work attempt;
    // Whether all is well afterwards, be the attempt complete or not. Lets go of all that the other two made.
    std::function<bool(bool completed)> verify;
};

// The first allocation to fail is one at each place in turn. Then either it alone fails, or all that follow.
inline void run_short_of_memory(const Trial& trial) {
    trial.prepare();
    const std::vector<std::int64_t> places = allocation_places(trial.attempt);
    REQUIRE(trial.verify(true));
    std::size_t refusals = 0;
    for (const std::int64_t first : places) {
        for (const bool lasting : {false, true}) {
            const AllocationHook hook = [&](std::int64_t number) {
                return lasting ? number >= first : number == first;
            };
            bool completed = false;
            bool sound = false;
            CAPTURE(first, lasting);
            const std::string leaks = leaks_of([&] {
                trial.prepare();
                try {
                    run_hooked(hook, trial.attempt);
                    completed = true;
                } catch (const Error& error) {
                    if (error.code() != ErrorCode::out_of_memory) throw;
                }
                sound = trial.verify(completed);
            });
            REQUIRE(sound);
            REQUIRE(leaks == "");
            refusals += completed ? 0 : 1;
        }
    }
    CHECK(refusals > places.size() / 2);
}

}  // namespace qwenrt::test
