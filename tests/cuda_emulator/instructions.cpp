// Instructions that involve several lanes or happen later. Fragment layouts follow the PTX manual's sections
// "Matrix Fragments for mma" and "ldmatrix".
#include <fmt/core.h>

#include <algorithm>

#include "core/base/numbers.h"
#include "cuda_emulator/block.h"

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

void check_shared(const void* address) {
    Block& block = Block::running();
    const std::ptrdiff_t offset = static_cast<const std::byte*>(address) - block.shared().data();
    if (offset >= 0 && offset + 16 <= std::ssize(block.shared()) && offset % 16 == 0) return;
    block.fault(fmt::format("16 bytes at offset {} are misaligned or out of bounds in {} bytes of shared memory",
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

void unpack(std::uint32_t bits, std::int16_t* elements) {
    for (int i = 0; i < 4; ++i) elements[i] = static_cast<std::int8_t>(bits >> 8 * i);
}

void unpack(std::uint32_t bits, float* elements) {
    for (int i = 0; i < 2; ++i) elements[i] = f16_to_float(static_cast<std::uint16_t>(bits >> 16 * i));
}

// A register holds consecutive k of row `group` of A, or of column `group` of B, and a group's four threads hold
// consecutive runs. A's registers go down the rows first, then along k.
template <int m, int k, class Sum>
void multiply_fragments(void* const* operands, unsigned /*mask*/) {
    using Element = std::conditional_t<std::is_same_v<Sum, int>, std::int16_t, float>;
    constexpr int run = std::is_same_v<Sum, int> ? 4 : 2;
    Element a[m][k];
    Element b[8][k];
    for (int lane = 0; lane < warp_size; ++lane) {
        const auto& fragments = of<Fragments<Sum>>(operands, lane);
        const int group = lane / 4;
        for (int step = 0; step < k / (4 * run); ++step) {
            const int first = (4 * step + lane % 4) * run;
            for (int half = 0; half < m / 8; ++half)
                unpack(fragments.a[step * m / 8 + half], &a[group + 8 * half][first]);
            unpack(fragments.b[step], &b[group][first]);
        }
    }
    for (int lane = 0; lane < warp_size; ++lane) {
        for (int i = 0; i < m / 4; ++i) {
            const Element* row = a[lane / 4 + 8 * (i / 2)];
            const Element* column = b[lane % 4 * 2 + i % 2];
            Sum sum = 0;
#pragma omp simd reduction(+ : sum)
            for (int j = 0; j < k; ++j) sum += row[j] * column[j];
            of<Fragments<Sum>>(operands, lane).c[i] += sum;
        }
    }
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

void copy_async(void* shared, const void* global) {
    check_shared(shared);
    check_global(global, 16, 16);
    const Block& block = Block::running();
    if (block.kernel().gpu->architecture < 80) {
        std::memcpy(shared, global, 16);
    } else {
        block.thread().copies.push_back({shared, *static_cast<const uint4*>(global), block.thread().closed_groups});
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
