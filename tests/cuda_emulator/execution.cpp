// Runs a stream's work, and turns a kernel's signals into reports.
#include <fmt/core.h>
#include <ucontext.h>

#include <csignal>
#include <utility>

#include "cuda_emulator/runtime.h"

namespace qwenrt::emulator {
namespace {

std::string describe_access(const void* address) {
    const Block& block = Block::running();
    if (!block.shared_pages().is_near(address)) return runtime().describe_address(address);
    return fmt::format("offset {} of {} bytes of shared memory",
                       static_cast<const std::byte*>(address) - block.shared().data(), block.shared().size());
}

// It may allocate: the signal comes from a kernel's own instruction, so no lock is half taken.
void on_signal(int signal, siginfo_t* info, void* context) {
    const auto* instruction = reinterpret_cast<void*>(static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP]);
    const std::string problem = signal == SIGILL   ? "misaligned access, or an index past a local array"
                                : signal == SIGFPE ? "division by zero"
                                                   : "out-of-bounds access at " + describe_access(info->si_addr);
    Block::running().fault(fmt::format("{}, in {}", problem, code_address(instruction)));
}

// The test framework has handlers of its own, so these are in place only while kernels run.
class SignalTrap {
public:
    SignalTrap() {
        struct sigaction action {};
        action.sa_sigaction = on_signal;
        action.sa_flags = SA_SIGINFO | SA_NODEFER;  // the handler never returns to unblock its signal
        for (std::size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], &action, &previous_[i]);
    }
    SignalTrap(const SignalTrap&) = delete;
    SignalTrap& operator=(const SignalTrap&) = delete;
    ~SignalTrap() {
        for (std::size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], &previous_[i], nullptr);
    }

private:
    static constexpr std::array signals{SIGSEGV, SIGILL, SIGFPE};
    std::array<struct sigaction, signals.size()> previous_{};
};

std::vector<dim3> block_order(Runtime& state, dim3 grid) {
    std::vector<int> numbers(std::size_t{grid.x} * grid.y * grid.z);
    arrange(numbers, state.setup.order, state.random);
    std::vector<dim3> blocks;
    blocks.reserve(numbers.size());
    for (const int number : numbers)
        blocks.emplace_back(number % grid.x, number / grid.x % grid.y, number / grid.x / grid.y);
    return blocks;
}

// Where a kernel may overlap the previous one, one of its blocks runs up to its wait before that one does anything.
void run_kernels(Runtime& state, std::span<const Work> kernels) {
    const SignalTrap trap;
    std::vector<dim3> early_order;
    for (std::size_t i = 0; i < kernels.size(); ++i) {
        const Kernel& kernel = std::get<Kernel>(kernels[i]);
        const bool has_started = !early_order.empty();
        const std::vector<dim3> order =
            has_started ? std::exchange(early_order, {}) : block_order(state, kernel.blocks);
        if (i + 1 < kernels.size() && std::get<Kernel>(kernels[i + 1]).may_overlap) {
            const Kernel& next = std::get<Kernel>(kernels[i + 1]);
            early_order = block_order(state, next.blocks);
            state.blocks[(i + 1) % 2].start(next, early_order[0], true);
        }
        Block& block = state.blocks[i % 2];
        if (has_started) block.finish();
        for (std::size_t rank = has_started ? 1 : 0; rank < order.size(); ++rank)
            block.start(kernel, order[rank], false);
        ++state.counters.kernels_run;
    }
}

}  // namespace

void execute(Runtime& runtime, const std::vector<Work>& work) {
    const auto is_kernel = [](const Work& item) { return std::holds_alternative<Kernel>(item); };
    for (auto next = work.begin(); next != work.end();) {
        if (!is_kernel(*next)) {
            std::get<std::function<void()>> (*next++)();
            continue;
        }
        const auto end = std::find_if_not(next, work.end(), is_kernel);
        run_kernels(runtime, {next, end});
        next = end;
    }
}

}  // namespace qwenrt::emulator
