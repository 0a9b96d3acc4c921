#include "cpu/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

#include "core/base/fail.h"

namespace qwenrt::cpu {
namespace {

// Covers the gap between two decode steps.
constexpr std::chrono::milliseconds awake_time{2};

// Of its share, the most that a thread fetches ahead: about 10 microseconds' worth, and well within L2.
constexpr std::size_t most_bytes_ahead = 192 << 10;

// Spins for some microseconds, then offers the core to any thread that has real work.
void idle(int round) {
    if (round >= 200) return std::this_thread::yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");  // `yield` takes no time on a core with one thread
#endif
}

struct Tasks {
    int first;
    int end;
};

std::uint64_t pack(Tasks tasks) { return static_cast<std::uint64_t>(tasks.end) << 32 | tasks.first; }

// Takes a quarter of what is left: long runs keep memory streams whole, and the last, short ones even out the finish.
// Helpers take from the end, away from the owner's stream.
Tasks claim(std::atomic<std::uint64_t>& share, bool own) {
    std::uint64_t packed = share.load(std::memory_order_relaxed);
    for (;;) {
        const Tasks left{static_cast<int>(packed & 0xffffffff), static_cast<int>(packed >> 32)};
        if (left.first == left.end) return left;
        const int count = std::max(1, (left.end - left.first) / 4);
        const int cut = own ? left.first + count : left.end - count;
        const Tasks front{left.first, cut};
        const Tasks back{cut, left.end};
        if (share.compare_exchange_weak(packed, pack(own ? back : front), std::memory_order_acquire)) {
            return own ? front : back;
        }
    }
}

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(threads) {
    try {
        for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { work(thread); });
    } catch (const std::system_error& error) {
        stop();
        fail(ErrorCode::out_of_memory, "cannot start {} threads ({}); ask for fewer with -t", threads, error.what());
    } catch (...) {
        stop();
        throw;
    }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
    stopping_ = true;
    announce();
    for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::announce() {
    ++job_number_;
    if (sleepers_ == 0) return;
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
}

int ThreadPool::first_task(int count, int share) const {
    return static_cast<int>((std::int64_t{count} * share + threads() - 1) / threads());
}

void ThreadPool::expect(std::span<const std::byte> memory, int count) {
    expected_.store(memory.data(), std::memory_order_relaxed);
    expected_task_bytes_.store(memory.size() / count, std::memory_order_relaxed);
    expected_count_.store(count, std::memory_order_relaxed);
}

// A few lines, so that the next job is soon noticed. False if none were left.
bool ThreadPool::fetch_ahead(int thread) {
    Share& share = shares_[thread];
    const std::byte* memory = expected_.load(std::memory_order_relaxed);
    if (memory == nullptr) return false;
    if (std::exchange(share.expected, memory) != memory) share.fetched = 0;
    const std::size_t task_bytes = expected_task_bytes_.load(std::memory_order_relaxed);
    const int count = expected_count_.load(std::memory_order_relaxed);
    const std::size_t first = first_task(count, thread) * task_bytes, end = first_task(count, thread + 1) * task_bytes;
    if (share.fetched >= std::min(end - first, most_bytes_ahead)) return false;
    for (int line = 0; line < 16; ++line, share.fetched += 64) __builtin_prefetch(memory + first + share.fetched, 0, 2);
    return true;
}

void ThreadPool::run_job(int count, Job job) {
    job_ = job;
    unfinished_.store(count, std::memory_order_relaxed);
    for (int share = 0; share < threads(); ++share) {
        shares_[share].range.store(pack({first_task(count, share), first_task(count, share + 1)}),
                                   std::memory_order_release);
    }
    announce();
    take_tasks(0, job_number_);
    for (int round = 0; unfinished_.load(std::memory_order_acquire) != 0;) {
        if (!fetch_ahead(0)) idle(round++);
    }
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::run_task(int index, int thread) {
    try {
        job_.call(job_.closure, index, thread);
    } catch (...) {
        const std::lock_guard lock(mutex_);
        if (!failure_) failure_ = std::current_exception();
    }
}

void ThreadPool::take_tasks(int thread, std::uint32_t number) {
    // Once the next job is out, this thread had better begin again with its own share.
    for (int turn = 0; turn < threads() && job_number_ == number; ++turn) {
        int finished = 0;
        for (;;) {
            const auto [first, end] = claim(shares_[(thread + turn) % threads()].range, turn == 0);
            if (first == end) break;
            for (int index = first; index < end; ++index) run_task(index, thread);
            finished += end - first;
        }
        // At once, since looking at the other shares takes a cache miss each.
        if (finished != 0) unfinished_.fetch_sub(finished, std::memory_order_release);
    }
}

void ThreadPool::work(int thread) {
    for (;;) {
        const std::uint32_t number = job_number_;
        if (stopping_) return;
        take_tasks(thread, number);
        await_job(thread, number);
    }
}

void ThreadPool::await_job(int thread, std::uint32_t last) {
    while (job_number_ == last && fetch_ahead(thread)) continue;
    const auto bedtime = std::chrono::steady_clock::now() + awake_time;
    for (int round = 1; job_number_ == last; ++round) {
        idle(round);
        if (round % 256 != 0 || std::chrono::steady_clock::now() < bedtime) continue;
        std::unique_lock lock(mutex_);
        ++sleepers_;
        wake_.wait(lock, [&] { return job_number_ != last; });
        --sleepers_;
    }
}

}  // namespace qwenrt::cpu
