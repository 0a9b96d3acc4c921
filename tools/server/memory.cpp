#include "server/memory.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <new>
#include <utility>

namespace qwenrt::tools {
namespace {

constexpr std::size_t stack_bytes = std::size_t{2} << 20;  // glibc's own size where `ulimit -s` sets none
constexpr std::size_t heap_reserve_bytes = std::size_t{32} << 20;
constexpr std::size_t body_budget_bytes = std::size_t{64} << 20;

struct BodyBudget {
    std::mutex mutex;
    std::condition_variable returned;
    std::size_t taken = 0;
};

BodyBudget& body_budget() {
    static BodyBudget budget;
    return budget;
}

std::atomic<std::size_t> promised_bytes = 0;  // to trees of JSON

// Beyond what is promised.
bool has_room(std::size_t bytes) {
    bytes += promised_bytes;
    void* probe = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return probe != MAP_FAILED && munmap(probe, bytes) == 0;
}

// The parser's buffers and the strings, and for each value its node and the copy that a growing object makes of it.
std::size_t bytes_to_parse(std::string_view json) {
    constexpr std::size_t most_tree_bytes = std::size_t{96} << 20;  // JSON with more values is refused unparsed
    const std::size_t values =
        std::ranges::count_if(json, [](char letter) { return letter == ',' || letter == '[' || letter == '{'; });
    return 6 * json.size() + std::min(320 * (values + 1), most_tree_bytes);
}

}  // namespace

void configure_memory() {
    // Each arena reserves 64 MiB, and keeps what its threads free.
    mallopt(M_ARENA_MAX, 2);
    // Left alone, this threshold rises to the largest block that was freed. A row of logits stays below it.
    mallopt(M_MMAP_THRESHOLD, 2 << 20);
    mallopt(M_TRIM_THRESHOLD, 8 << 20);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
}

bool has_room_for_thread() { return has_room(stack_bytes + heap_reserve_bytes); }

RoomForJson::RoomForJson(std::string_view to_parse) : RoomForJson(bytes_to_parse(to_parse)) {}

RoomForJson::RoomForJson(std::size_t bytes) : bytes_(bytes) {
    promised_bytes += bytes_;
    if (has_room(0)) return;
    promised_bytes -= bytes_;
    throw std::bad_alloc();
}

RoomForJson::~RoomForJson() { promised_bytes -= bytes_; }

bool BodyShare::take(std::size_t bytes, std::chrono::seconds time_budget) {
    BodyBudget& budget = body_budget();
    std::unique_lock lock(budget.mutex);
    while (budget.taken > 0 &&
           (budget.taken + bytes > body_budget_bytes || !has_room(8 * bytes + heap_reserve_bytes))) {
        if (budget.returned.wait_for(lock, time_budget) == std::cv_status::timeout) return false;
    }
    budget.taken += bytes;
    bytes_ += bytes;
    return true;
}

void BodyShare::give_back() noexcept {
    if (bytes_ == 0) return;
    BodyBudget& budget = body_budget();
    std::unique_lock lock(budget.mutex);
    budget.taken -= std::exchange(bytes_, 0);
    const bool was_last = budget.taken == 0;
    lock.unlock();
    budget.returned.notify_all();
    if (was_last) malloc_trim(0);
}

}  // namespace qwenrt::tools
