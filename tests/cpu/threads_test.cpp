#include <algorithm>
#include <atomic>
#include <chrono>
#include <stdexcept>
#include <thread>
#include <vector>

#include "core/base/platform/processors.h"
#include "cpu/thread_pool.h"
#include "support/catch.h"
#include "support/temp_folder.h"

namespace {
std::atomic<int> yields = 0;
}

// The linker sends every call of sched_yield here.
extern "C" int __real_sched_yield();   // NOLINT(readability-identifier-naming)
extern "C" int __wrap_sched_yield() {  // NOLINT(readability-identifier-naming)
    ++yields;
    return __real_sched_yield();
}

namespace qwenrt::cpu {
namespace {

TEST_CASE("every task runs exactly once, with more threads than cores too") {
    ThreadPool pool(GENERATE(1, 2, 9));
    for (int job = 0; job < 3000; ++job) {
        std::vector<int> runs(job % 41);
        std::vector<int> by_thread(pool.threads());
        pool.run(static_cast<int>(runs.size()), [&](int index, int thread) {
            ++runs[index];
            ++by_thread.at(thread);
        });
        REQUIRE(std::ranges::count(runs, 1) == std::ssize(runs));
    }
}

// Otherwise, with more threads than processors, those that wait would keep out the ones that have work.
TEST_CASE("a worker that waits offers its processor to others") {
    ThreadPool pool(2);
    yields = 0;
    for (int job = 0; job < 1000 && yields == 0; ++job) {
        pool.run(2, [](int /*index*/, int /*thread*/) {});
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    CHECK(yields > 0);
}

TEST_CASE("sleeping workers wake for the next job") {
    ThreadPool pool(3);
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    // No task ends until all three have begun.
    std::atomic<int> begun = 0;
    pool.run(3, [&](int /*index*/, int /*thread*/) {
        for (++begun; begun < 3;) std::this_thread::yield();
    });
    CHECK(begun == 3);
}

TEST_CASE("a task's exception reaches the caller, and the pool goes on") {
    ThreadPool pool(3);
    CHECK_THROWS_WITH(pool.run(20,
                               [](int index, int /*thread*/) {
                                   if (index == 17) throw std::runtime_error("task 17");
                               }),
                      "task 17");
    std::atomic<int> sum = 0;
    pool.run(5, [&](int index, int /*thread*/) { sum += index; });
    CHECK(sum == 10);
}

TEST_CASE("the default thread count follows cores, affinity and quota") {
    const test::TempFolder root;
    const auto write = [&](const std::string& name, const std::string& text) {
        std::filesystem::create_directories((root.path() / name).parent_path());
        root.write(name, text);
    };
    std::vector<int> allowed;
    for (int processor = 0; processor < 16; ++processor) {
        allowed.push_back(processor);
        write("sys/devices/system/cpu/cpu" + std::to_string(processor) + "/topology/thread_siblings_list",
              std::to_string(processor % 8) + "," + std::to_string(processor % 8 + 8) + "\n");
    }
    CHECK(usable_cores(allowed, root.path()) == 8);
    CHECK(usable_cores(std::vector{1, 2, 9}, root.path()) == 2);

    SECTION("cgroup version 2, with the quota on an ancestor") {
        write("proc/self/cgroup", "0::/pod/app\n");
        write("sys/fs/cgroup/pod/app/cpu.max", "max 100000\n");
        CHECK(usable_cores(allowed, root.path()) == 8);
        write("sys/fs/cgroup/pod/cpu.max", "450000 100000\n");
        CHECK(usable_cores(allowed, root.path()) == 4);
        write("sys/fs/cgroup/cpu.max", "50000 100000\n");
        CHECK(usable_cores(allowed, root.path()) == 1);
    }
    SECTION("cgroup version 1") {
        write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/id\n");
        write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
        write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
        CHECK(usable_cores(allowed, root.path()) == 8);
        write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "300000\n");
        CHECK(usable_cores(allowed, root.path()) == 3);
    }
}

}  // namespace
}  // namespace qwenrt::cpu
