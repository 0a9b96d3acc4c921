#include "cuda_emulator/block.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <utility>

#include "core/base/numbers.h"

namespace qwenrt::emulator {
namespace {

constexpr std::size_t stack_bytes = 128 << 10;
constexpr std::size_t max_shared_bytes = 256 << 10;

std::string describe(SourceLine where) {
    return fmt::format("{}:{}", std::filesystem::path(where.file).filename().string(), where.line);
}

}  // namespace

void arrange(std::span<int> numbers, Order order, std::minstd_rand& random) {
    std::iota(numbers.begin(), numbers.end(), 0);
    if (order == Order::reversed) std::ranges::reverse(numbers);
    if (order == Order::shuffled) std::ranges::shuffle(numbers, random);
}

std::string code_address(const void* address) {
    Dl_info module{};
    dladdr(address, &module);
    return fmt::format("program+{:#x}", static_cast<const char*>(address) - static_cast<char*>(module.dli_fbase));
}

Block::Block(Order order, unsigned seed)
    : order_(order), random_(seed), shared_pages_(max_shared_bytes), threads_(max_block_threads) {}

void Block::start(const Kernel& kernel, dim3 index, bool early) {
    kernel_ = &kernel;
    index_ = index;
    early_ = early;
    const std::size_t shared_bytes = round_up<std::size_t>(kernel.shared_bytes, 16);
    shared_ = {order_ == Order::reversed ? shared_pages_.begin() : shared_pages_.end() - shared_bytes, shared_bytes};
    std::memset(shared_.data(), poison, shared_.size());

    warps_.assign(ceil_div(kernel.threads, warp_size), {});
    warp_order_.resize(warps_.size());
    while (std::ssize(stacks_) < kernel.threads) stacks_.emplace_back(stack_bytes);
    for (int number = 0; number < kernel.threads; ++number) {
        Thread& thread = threads_[number];
        thread.index = number;
        thread.has_awaited = false;
        thread.copies.clear();
        // Staggered, or the tops of a warp's stacks would fight over the same cache sets.
        thread.context = make_context(stacks_[number].end() - number % warp_size * 128, thread_entry);
        Warp& warp = warps_[number / warp_size];
        warp.ready = warp.lanes |= 1U << number % warp_size;
    }
    first_at_barrier_ = nullptr;
    bulk_copies_.clear();
    run();
}

void Block::finish() {
    early_ = false;
    for (Warp& warp : warps_) warp.ready |= std::exchange(warp.awaiting, 0);
    run();
}

void Block::run() {
    current = this;
    gridDim = kernel_->blocks;
    blockDim = dim3(kernel_->threads);
    blockIdx = index_;
    reorder();
    if (const Thread* first = next_thread()) qwenrt_switch_context(&host_, first->context);
    if (fault_.empty() && std::ranges::none_of(warps_, &Warp::awaiting)) {
        fault_ = deadlock_report();
        if (fault_.empty() && !bulk_copies_.empty()) fault_ = place() + ": it ended with a bulk copy under way";
    }
    if (!fault_.empty()) throw KernelFault{std::exchange(fault_, "")};
}

void Block::thread_entry() {
    current->kernel_->thread_body();
    if (current->kernel_->may_overlap && !current->thread_->has_awaited) {
        current->fault("it returned without await_previous_kernel(), so the next kernel may overtake the previous one");
    }
    current->yield();
}

void Block::reorder() {
    arrange(warp_order_, order_, random_);
    warp_rank_ = 0;
    warp_ = &warps_[warp_order_[0]];
    first_lane_ = order_ == Order::shuffled ? static_cast<int>(random_() % warp_size) : 0;
    lanes_descend_ = order_ == Order::shuffled ? random_() % 2 == 0 : order_ == Order::reversed;
}

// After the last warp, opens the barrier if every thread that has not returned is at it.
bool Block::next_warp() {
    if (++warp_rank_ < warp_order_.size()) {
        warp_ = &warps_[warp_order_[warp_rank_]];
        return true;
    }
    const auto is_elsewhere = [](const Warp& warp) { return (warp.converging | warp.awaiting) != 0; };
    if (first_at_barrier_ == nullptr || std::ranges::any_of(warps_, is_elsewhere)) return false;
    for (Warp& warp : warps_) warp.ready = std::exchange(warp.at_barrier, 0);
    first_at_barrier_ = nullptr;
    reorder();
    return true;
}

Block::Thread* Block::next_thread() {
    while (warp_->ready == 0) {
        if (!next_warp()) return nullptr;
    }
    const unsigned ready = std::rotr(warp_->ready, first_lane_);
    const int lane = (first_lane_ + (lanes_descend_ ? 31 - std::countl_zero(ready) : std::countr_zero(ready))) & 31;
    warp_->ready &= ~(1U << lane);
    thread_ = &threads_[warp_order_[warp_rank_] * warp_size + lane];
    threadIdx = dim3(thread_->index, 0, 0);
    return thread_;
}

void Block::yield() {
    Thread* self = thread_;
    const Thread* next = next_thread();
    if (next != self) qwenrt_switch_context(&self->context, next != nullptr ? next->context : host_);
}

void Block::barrier(SourceLine where) {
    thread_->where = where;
    if (first_at_barrier_ == nullptr) first_at_barrier_ = thread_;
    if (first_at_barrier_->where.line != where.line) {
        fault(fmt::format("it is at the barrier in {}, and thread {} at the one in {}", describe(where),
                          first_at_barrier_->index, describe(first_at_barrier_->where)));
    }
    warp_->at_barrier |= 1U << thread_->index % warp_size;
    yield();
}

void Block::converge(unsigned mask, WarpOperation operation, void* operand, SourceLine where) {
    const unsigned lane = thread_->index & 31;
    if ((mask >> lane & 1) == 0) fault(fmt::format("its mask {:#010x} in {} leaves it out", mask, describe(where)));
    thread_->operation = operation;
    thread_->mask = mask;
    thread_->where = where;
    warp_->operands[lane] = operand;
    warp_->converging |= 1U << lane;

    bool complete = (warp_->converging & mask) == mask;
    for (unsigned rest = mask; complete && rest != 0; rest &= rest - 1) {
        const Thread& other = (thread_ - lane)[std::countr_zero(rest)];
        complete = other.operation == operation && other.mask == mask;
    }
    if (complete) {
        operation(warp_->operands.data(), mask);
        warp_->converging &= ~mask;
        warp_->ready |= mask;
    }
    yield();
}

void Block::await_previous_kernel() {
    thread_->has_awaited = true;
    if (!early_) return;
    warp_->awaiting |= 1U << thread_->index % warp_size;
    yield();
}

std::string Block::place() const {
    return fmt::format("kernel {}, block ({}, {}, {})", code_address(kernel_->address), index_.x, index_.y, index_.z);
}

void Block::fault(const std::string& problem) {
    fault_ = fmt::format("{}, thread {}: {}", place(), thread_->index, problem);
    qwenrt_switch_context(&thread_->context, host_);
    __builtin_unreachable();
}

std::string Block::deadlock_report() const {
    const auto stuck = std::ranges::find_if(warps_, &Warp::converging);
    if (stuck == warps_.end()) return "";
    const Thread* lanes = &threads_[(stuck - warps_.begin()) * warp_size];
    const Thread& waiter = lanes[std::countr_zero(stuck->converging)];
    std::string start = fmt::format("{}: deadlock: thread {} waits in {} with mask {:#010x}", place(), waiter.index,
                                    describe(waiter.where), waiter.mask);
    for (unsigned rest = waiter.mask; rest != 0; rest &= rest - 1) {
        const int lane = std::countr_zero(rest);
        const Thread& other = lanes[lane];
        if ((stuck->at_barrier >> lane & 1) != 0) {
            return fmt::format("{}, but lane {} is at the barrier in {}", start, lane, describe(other.where));
        }
        if ((stuck->converging >> lane & 1) == 0) {
            const bool exists = (stuck->lanes >> lane & 1) != 0;
            return fmt::format("{}, but lane {} {}", start, lane, exists ? "has returned" : "does not exist");
        }
        if (other.operation != waiter.operation || other.mask != waiter.mask) {
            return fmt::format("{}, but lane {} in {} with mask {:#010x}", start, lane, describe(other.where),
                               other.mask);
        }
    }
    return start;
}

}  // namespace qwenrt::emulator
