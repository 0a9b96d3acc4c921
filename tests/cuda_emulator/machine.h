// How a test sets up the emulated computer, and what it can ask afterwards.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace qwenrt::emulator {

struct GpuProfile {
    std::string name;
    int architecture = 0;  // 75 for sm_75
    int multiprocessors = 0;
    int shared_kib = 0;  // the most that a block may ask for
    std::uint64_t memory_bytes = 0;
    bool tensor_cores = true;       // without them, mma is a fault: the real GPU would run it very slowly
    bool miscomputes = false;       // shuffles return the lane's own value
    bool miscomputes_bf16 = false;  // a BF16 multiply-add returns its addend
};

namespace gpus {

inline constexpr std::uint64_t gib = 1 << 30;
inline const GpuProfile too_old{"NVIDIA GeForce GTX 1060 6GB", 61, 10, 48, 6 * gib, false};
inline const GpuProfile t1000{"Quadro T1000", 75, 14, 64, 4 * gib, false};
inline const GpuProfile sm_75{"Tesla T4", 75, 40, 64, 15 * gib};
inline const GpuProfile sm_80{"NVIDIA A100-SXM4-40GB", 80, 108, 163, 40 * gib};
inline const GpuProfile sm_86{"NVIDIA GeForce RTX 3060", 86, 28, 99, 12 * gib};
inline const GpuProfile sm_90{"NVIDIA H100 80GB HBM3", 90, 132, 227, 80 * gib};
inline const GpuProfile sm_120{"NVIDIA GeForce RTX 5070", 120, 48, 99, 12 * gib};

}  // namespace gpus

// Of blocks, of warps and of lanes. A warp runs as far as it can before the next one starts.
enum class Order { forward, reversed, shuffled };

inline constexpr int no_driver = 0;
inline constexpr int old_driver = 12020;

struct Setup {
    std::vector<GpuProfile> gpus;
    int driver_version = 13000;
    bool has_cublas = true;
    Order order = Order::shuffled;
    unsigned seed = 1;
    bool can_register = true;  // memory that the program owns, as pinned
};

struct Counters {
    int runtime_calls = 0;
    int allocations =
        0;  // of anything that can run out of memory: device bytes, pinned bytes, streams, events, graphs, handles
    int live_objects = 0;  // of the same
    int kernels_run = 0;
    int graphs_built = 0;
    int graph_launches = 0;
    int cublas_products = 0;
    int kernels_launched = 0;  // one by one, or into a graph
    int pageable_copies = 0;
    int waits = 0;  // of the host, for a stream or an event
};

// The computer that the stand-in runtime serves while this object lives. One at a time.
class Machine {
public:
    explicit Machine(Setup setup);
    Machine(const Machine&) = delete;
    Machine& operator=(const Machine&) = delete;
    ~Machine();

    [[nodiscard]] Counters counters() const;
    [[nodiscard]] std::uint64_t used_bytes(int ordinal) const;
    // One line for each kernel fault and each misuse of the runtime, also where the caller ignored the status.
    [[nodiscard]] std::string faults() const;

    // After `successes` more allocations, one fails.
    void fail_allocation_after(int successes);
    // Memory that the GPU reports as free but cannot allocate, as when another program takes it after a survey.
    void withhold(int ordinal, std::uint64_t bytes);
};

}  // namespace qwenrt::emulator
