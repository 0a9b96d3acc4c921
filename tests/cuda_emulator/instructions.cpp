// Instructions that involve several lanes or happen later. Fragment layouts follow the PTX manual's sections
// "Matrix Fragments for mma" and "ldmatrix".
#include <fmt/core.h>

#include <algorithm>

#include "core/base/numbers.h"
#include "cuda_emulator/block.h"
#include "cuda_emulator/tensor_core.h"

namespace qwenrt::emulator {
namespace {

constexpr unsigned all_lanes = ~0U;

template <class Operand>
Operand& of(void* const* operands, int lane) {
    return *static_cast<Operand*>(operands[lane]);
}

struct Exchange {
    std::uint64_t value;
    int source;
    std::uint64_t result;
};

void shuffle_lanes(void* const* operands, unsigned mask) {
    for (; mask != 0; mask &= mask - 1) {
        auto& lane = of<Exchange>(operands, std::countr_zero(mask));
        lane.result = of<Exchange>(operands, lane.source).value;
    }
}

void check_shared(const void* address, int bytes = 16, int alignment = 16) {
    Block& block = Block::running();
    const std::ptrdiff_t offset = static_cast<const std::byte*>(address) - block.shared().data();
    if (offset >= 0 && offset + bytes <= std::ssize(block.shared()) && offset % alignment == 0) return;
    block.fault(fmt::format("{} bytes at offset {} are misaligned or out of bounds in {} bytes of shared memory", bytes,
                            offset, block.shared().size()));
}

void require_architecture(int architecture, const char* instruction) {
    Block& block = Block::running();
    const int actual = block.kernel().gpu->architecture;
    if (actual < architecture)
        block.fault(fmt::format("this {} needs sm_{}, not sm_{}", instruction, architecture, actual));
}

struct MatrixRow {
    const std::uint16_t* elements;
    std::uint32_t* out;
};

// Eight consecutive lanes give one matrix's rows. Four consecutive lanes receive one row, or one column.
template <bool transposed>
void distribute_matrices(void* const* operands, unsigned /*mask*/) {
    for (int matrix = 0; matrix < 4; ++matrix) {
        const auto element = [&](int row, int column) -> std::uint32_t {
            if (transposed) std::swap(row, column);
            return of<MatrixRow>(operands, 8 * matrix + row).elements[column];
        };
        for (int lane = 0; lane < warp_size; ++lane) {
            of<MatrixRow>(operands, lane).out[matrix] =
                element(lane / 4, lane % 4 * 2) | element(lane / 4, lane % 4 * 2 + 1) << 16;
        }
    }
}

void transpose_pairs(void* const* operands, unsigned /*mask*/) {
    std::uint16_t elements[8][8];
    for (int lane = 0; lane < warp_size; ++lane) std::memcpy(&elements[lane / 4][lane % 4 * 2], operands[lane], 4);
    for (int lane = 0; lane < warp_size; ++lane) {
        of<std::uint32_t>(operands, lane) =
            elements[lane % 4 * 2][lane / 4] | std::uint32_t{elements[lane % 4 * 2 + 1][lane / 4]} << 16;
    }
}

// As Factors, for int8, where nothing is dropped.
struct Bytes {
    Bytes(const std::int8_t (&bits)[32][tensor_lines], bool /*is_bf16*/) : values(bits) {}

    const std::int8_t (&values)[32][tensor_lines];
};

void add_block(int (&sums)[tensor_lines], const Bytes& a, int a_line, const Bytes& b) {
    for (int term = 0; term < 32; ++term) {
#pragma omp simd
        for (int line = 0; line < tensor_lines; ++line) sums[line] += a.values[term][a_line] * b.values[term][line];
    }
}

// A register holds consecutive k of row `group` of A, or of column `group` of B, and a group's four threads hold
// consecutive runs. A's registers go down the rows first, then along k.
template <int m, int k, class Sum>
void multiply_fragments(void* const* operands, unsigned /*mask*/) {
    using Lines = std::conditional_t<std::is_same_v<Sum, int>, Bytes, Factors>;
    using Element = std::conditional_t<std::is_same_v<Sum, int>, std::int8_t, std::uint16_t>;
    constexpr int run = 4 / sizeof(Element);
    Element a[m / 8][8 * run][tensor_lines] = {};
    Element b[8 * run][tensor_lines] = {};
    Sum sums[m][tensor_lines];
    const auto sum_of = [&](int lane, int i) -> Sum& { return sums[lane / 4 + 8 * (i / 2)][lane % 4 * 2 + i % 2]; };
    for (int lane = 0; lane < warp_size; ++lane) {
        const auto& fragments = of<Fragments<Sum>>(operands, lane);
        for (int i = 0; i < k / 4; ++i) {
            const int step = i / run;
            const int term = (4 * step + lane % 4) * run + i % run;
            const auto element = [&](std::uint32_t bits) { return static_cast<Element>(bits >> i % run * 32 / run); };
            for (int half = 0; half < m / 8; ++half)
                a[half][term][lane / 4] = element(fragments.a[step * m / 8 + half]);
            b[term][lane / 4] = element(fragments.b[step]);
        }
        for (int i = 0; i < m / 4; ++i) sum_of(lane, i) = fragments.c[i];
    }
    const bool is_bf16 = of<Fragments<Sum>>(operands, 0).is_bf16;
    const Lines columns(b, is_bf16);
    for (int half = 0; half < m / 8; ++half) {
        const Lines rows(a[half], is_bf16);
        for (int row = 0; row < 8; ++row) add_block(sums[8 * half + row], rows, row, columns);
    }
    for (int lane = 0; lane < warp_size; ++lane) {
        for (int i = 0; i < m / 4; ++i) of<Fragments<Sum>>(operands, lane).c[i] = sum_of(lane, i);
    }
}

// Exact in float64, but for an addend too far off to matter. Rounding to odd on the way keeps it from rounding twice.
std::uint32_t fma_one_bf16(std::uint16_t a, std::uint16_t b, std::uint16_t c) {
    const double exact = double{bf16_to_float(a)} * bf16_to_float(b) + bf16_to_float(c);
    const auto near = static_cast<float>(exact);
    auto bits = std::bit_cast<std::uint32_t>(near);
    if (near != exact && std::isfinite(near)) bits = (bits - (std::abs(near) > std::abs(exact) ? 1 : 0)) | 1;
    return float_to_bf16(std::bit_cast<float>(bits));
}

// A barrier's 8 bytes. Poison is none.
struct CopyBarrier {
    static constexpr std::uint32_t started = 0x0ba221e2;

    std::uint32_t mark;
    std::uint32_t phase;
};

CopyBarrier& started_barrier(std::uint64_t* address) {
    require_architecture(90, "mbarrier");
    check_shared(address, 8, 8);
    auto& barrier = *reinterpret_cast<CopyBarrier*>(address);
    if (barrier.mark != CopyBarrier::started) Block::running().fault("it uses a copy barrier that was never started");
    return barrier;
}

void start_bulk_copy(void* const* operands, unsigned /*mask*/) {
    Block& block = Block::running();
    const auto& copy = of<Block::BulkCopy>(operands, 0);
    for (int lane = 0; lane < warp_size; ++lane) {
        if (of<Block::BulkCopy>(operands, lane) != copy) block.fault("its lanes disagree on a bulk copy");
    }
    started_barrier(copy.barrier);
    check_shared(copy.shared, static_cast<int>(copy.bytes));
    check_global(copy.global, copy.bytes, 16);
    if (std::ranges::count(block.bulk_copies(), copy.barrier, &Block::BulkCopy::barrier) > 0)
        block.fault("it gives a barrier a second copy");
    std::memset(copy.shared, poison, copy.bytes);
    block.bulk_copies().push_back(copy);
}

struct BarrierWait {
    std::uint64_t* barrier;
    unsigned parity;
};

// A wait for the phase before the present one returns at once.
void finish_bulk_copy(void* const* operands, unsigned /*mask*/) {
    Block& block = Block::running();
    const auto [address, parity] = of<BarrierWait>(operands, 0);
    CopyBarrier& barrier = started_barrier(address);
    if (barrier.phase % 2 != parity) return;
    const auto copy = std::ranges::find(block.bulk_copies(), address, &Block::BulkCopy::barrier);
    if (copy == block.bulk_copies().end()) block.fault("deadlock: it waits for a bulk copy that nobody started");
    std::memcpy(copy->shared, copy->global, copy->bytes);
    block.bulk_copies().erase(copy);
    ++barrier.phase;
}

}  // namespace

void block_barrier(SourceLine where) { Block::running().barrier(where); }

void warp_barrier(unsigned mask, SourceLine where) {
    Block::running().converge(
        mask, [](void* const*, unsigned) {}, nullptr, where);
}

std::uint64_t shuffle(unsigned mask, std::uint64_t value, int source, SourceLine where) {
    Block& block = Block::running();
    if ((mask >> source & 1) == 0)
        block.fault(fmt::format("it shuffles from lane {}, outside mask {:#010x}", source, mask));
    Exchange exchange{value, source, 0};
    block.converge(mask, shuffle_lanes, &exchange, where);
    return block.kernel().gpu->miscomputes ? value : exchange.result;
}

unsigned char* dynamic_shared_memory() { return reinterpret_cast<unsigned char*>(Block::running().shared().data()); }

void await_previous_kernel() { Block::running().await_previous_kernel(); }

void copy_async_or_zero(void* shared, const void* global, bool wanted) {
    check_shared(shared);
    check_global(global, 16, 16);
    const Block& block = Block::running();
    const uint4 bytes = wanted ? *static_cast<const uint4*>(global) : uint4{};
    if (block.kernel().gpu->architecture < 80) {
        std::memcpy(shared, &bytes, 16);
    } else {
        block.thread().copies.push_back({shared, bytes, block.thread().closed_groups});
        std::memset(shared, poison, 16);
    }
}

void copy_async_commit() { ++Block::running().thread().closed_groups; }

void copy_async_wait(int pending) {
    Block::Thread& thread = Block::running().thread();
    auto copy = thread.copies.begin();
    for (; copy != thread.copies.end() && copy->group < thread.closed_groups - pending; ++copy) {
        std::memcpy(copy->destination, &copy->bytes, 16);
    }
    thread.copies.erase(thread.copies.begin(), copy);
}

bool has_bulk_copies() { return Block::running().kernel().gpu->architecture >= 90; }

void init_copy_barrier(std::uint64_t* barrier) {
    *reinterpret_cast<CopyBarrier*>(barrier) = {CopyBarrier::started, 0};
    started_barrier(barrier);
}

void copy_bulk(void* shared, const void* global, unsigned bytes, std::uint64_t* barrier, SourceLine where) {
    Block::BulkCopy copy{shared, global, bytes, barrier};
    Block::running().converge(all_lanes, start_bulk_copy, &copy, where);
}

void await_copy_barrier(std::uint64_t* barrier, unsigned parity, SourceLine where) {
    BarrierWait wait{barrier, parity};
    Block::running().converge(all_lanes, finish_bulk_copy, &wait, where);
}

std::uint32_t fma_bf16(std::uint32_t a, std::uint32_t b, std::uint32_t c) {
    const GpuProfile& gpu = *Block::running().kernel().gpu;
    if (gpu.architecture < 80) require_architecture(80, "fma");
    if (gpu.miscomputes_bf16) return c;
    return fma_one_bf16(a, b, c) | fma_one_bf16(a >> 16, b >> 16, c >> 16) << 16;
}

std::uint32_t transpose_matrix(std::uint32_t pair, SourceLine where) {
    Block::running().converge(all_lanes, transpose_pairs, &pair, where);
    return pair;
}

void load_matrices(std::uint32_t* out, const void* row, bool transposed, SourceLine where) {
    check_shared(row);
    MatrixRow operand{static_cast<const std::uint16_t*>(row), out};
    Block::running().converge(all_lanes, transposed ? distribute_matrices<true> : distribute_matrices<false>, &operand,
                              where);
}

template <int m, int k, class Sum>
void mma(Fragments<Sum> fragments, int first_architecture, SourceLine where) {
    require_architecture(first_architecture, "mma");
    Block& block = Block::running();
    if (!block.kernel().gpu->tensor_cores) block.fault("it uses mma on a GPU without tensor cores");
    block.converge(all_lanes, multiply_fragments<m, k, Sum>, &fragments, where);
}

template void mma<8, 16>(Fragments<int>, int, SourceLine);
template void mma<16, 16>(Fragments<int>, int, SourceLine);
template void mma<16, 32>(Fragments<int>, int, SourceLine);
template void mma<16, 8>(Fragments<float>, int, SourceLine);
template void mma<16, 16>(Fragments<float>, int, SourceLine);

}  // namespace qwenrt::emulator
