#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

namespace qwenrt::cpu {

// Workers that spin between jobs, then sleep. Each starts on its own contiguous share of a job, which keeps its
// memory stream sequential, and then helps with the others' shares. A job waits for its tasks and not for the
// workers, so one that the system has paused holds nobody up unless it has claimed some.
class ThreadPool {
public:
    // The caller of run() counts as one of the threads.
    explicit ThreadPool(int threads);
    ThreadPool(const ThreadPool&) = delete;
    ThreadPool& operator=(const ThreadPool&) = delete;
    ~ThreadPool();

    [[nodiscard]] int threads() const { return static_cast<int>(shares_.size()); }

    // Calls task(index, thread) for each index below `count`. Rethrows the first exception, once all tasks have ended.
    template <class Task>
    void run(int count, const Task& task) {
        if (count == 1) return task(0, 0);
        const auto call = [](const void* closure, int index, int thread) {
            (*static_cast<const Task*>(closure))(index, thread);
        };
        run_job(count, {&task, call});
    }

    // Names memory that a later job's `count` tasks will read in order. A thread that has to wait before then fetches
    // the start of its share, so that memory is not idle during barriers and small jobs.
    void expect(std::span<const std::byte> memory, int count);

private:
    struct Job {
        const void* closure = nullptr;
        void (*call)(const void* closure, int index, int thread) = nullptr;
    };
    // The end in the high half and the next index in the low one, so that one exchange claims tasks of one job.
    struct alignas(64) Share {
        std::atomic<std::uint64_t> range = 0;
        // What its thread has fetched of the expected memory. Only that thread reads these.
        alignas(64) const std::byte* expected = nullptr;
        std::size_t fetched = 0;
    };

    [[nodiscard]] int first_task(int count, int share) const;
    void run_job(int count, Job job);
    void run_task(int index, int thread);
    void take_tasks(int thread, std::uint32_t number);
    void work(int thread);
    bool fetch_ahead(int thread);
    void await_job(int thread, std::uint32_t last);
    void announce();
    void stop();

    std::vector<Share> shares_;
    Job job_;
    alignas(64) std::atomic<std::uint32_t> job_number_ = 0;
    std::atomic<bool> stopping_ = false;
    // A thread may see parts of two, which costs only a useless prefetch.
    std::atomic<const std::byte*> expected_ = nullptr;
    std::atomic<std::size_t> expected_task_bytes_ = 0;
    std::atomic<int> expected_count_ = 0;
    alignas(64) std::atomic<int> unfinished_ = 0;
    std::atomic<int> sleepers_ = 0;
    std::mutex mutex_;
    std::condition_variable wake_;
    std::exception_ptr failure_;
    std::vector<std::thread> workers_;
};

}  // namespace qwenrt::cpu
