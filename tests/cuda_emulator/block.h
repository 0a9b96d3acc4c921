// Runs one block of a kernel, with a fiber for each thread.
#pragma once

#include <cuda_runtime.h>

#include <array>
#include <deque>
#include <functional>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "cuda_emulator/fiber.h"
#include "cuda_emulator/guarded_pages.h"
#include "cuda_emulator/machine.h"

namespace qwenrt::emulator {

inline constexpr int warp_size = 32;
inline constexpr int max_block_threads = 1024;

struct Kernel {
    const void* address = nullptr;
    std::function<void()> thread_body;
    dim3 blocks;
    int threads = 0;
    std::size_t shared_bytes = 0;
    bool may_overlap = false;  // with the end of the previous kernel
    const GpuProfile* gpu = nullptr;
};

struct KernelFault {
    std::string report;
};

// What lanes do together once all in `mask` have arrived. `operands` is by lane.
using WarpOperation = void (*)(void* const* operands, unsigned mask);

// Puts 0, 1, ... in `order`.
void arrange(std::span<int> numbers, Order order, std::minstd_rand& random);

class Block {
public:
    struct AsyncCopy {
        void* destination;
        uint4 bytes;
        int group;
    };

    struct BulkCopy {
        void* shared;
        const void* global;
        unsigned bytes;
        std::uint64_t* barrier;

        bool operator==(const BulkCopy&) const = default;
    };

    struct Thread {
        Context context = nullptr;
        int index = 0;
        WarpOperation operation = nullptr;
        unsigned mask = 0;
        SourceLine where{};
        bool has_awaited = false;
        int closed_groups = 0;
        std::vector<AsyncCopy> copies;
    };

    Block(Order order, unsigned seed);

    // For the host. Both throw KernelFault.
    // Runs the threads up to await_previous_kernel() if `early`, and otherwise to their end.
    void start(const Kernel& kernel, dim3 index, bool early);
    void finish();

    // For the running thread.
    static Block& running() { return *current; }
    [[nodiscard]] const Kernel& kernel() const { return *kernel_; }
    [[nodiscard]] Thread& thread() const { return *thread_; }
    [[nodiscard]] std::span<std::byte> shared() const { return shared_; }
    [[nodiscard]] const GuardedPages& shared_pages() const { return shared_pages_; }
    std::vector<BulkCopy>& bulk_copies() { return bulk_copies_; }  // that nobody has waited for
    void barrier(SourceLine where);
    void converge(unsigned mask, WarpOperation operation, void* operand, SourceLine where);
    void await_previous_kernel();
    [[noreturn]] void fault(const std::string& problem);

private:
    // Each mask has a bit for each lane.
    struct Warp {
        unsigned lanes = 0;
        unsigned ready = 0;
        unsigned converging = 0;
        unsigned at_barrier = 0;
        unsigned awaiting = 0;
        std::array<void*, warp_size> operands{};
    };

    static void thread_entry();
    void run();
    void yield();
    Thread* next_thread();
    bool next_warp();
    void reorder();
    [[nodiscard]] std::string deadlock_report() const;
    [[nodiscard]] std::string place() const;

    static inline Block* current = nullptr;

    Order order_;
    std::minstd_rand random_;
    const Kernel* kernel_ = nullptr;
    dim3 index_;
    bool early_ = false;

    GuardedPages shared_pages_;
    std::span<std::byte> shared_;
    std::deque<GuardedPages> stacks_;
    std::vector<Thread> threads_;
    std::vector<Warp> warps_;
    std::vector<BulkCopy> bulk_copies_;
    std::vector<int> warp_order_;
    std::size_t warp_rank_ = 0;
    int first_lane_ = 0;
    bool lanes_descend_ = false;

    Warp* warp_ = nullptr;
    Thread* thread_ = nullptr;
    const Thread* first_at_barrier_ = nullptr;
    Context host_ = nullptr;
    std::string fault_;
};

// "program+0x1234", which addr2line turns into a name and a line.
std::string code_address(const void* address);

}  // namespace qwenrt::emulator
