// What the stand-in headers ask of the emulator from inside a kernel.
#pragma once

#include <cstddef>
#include <cstdint>

namespace qwenrt::emulator {

// As a default argument, the caller's place.
struct SourceLine {
    static SourceLine here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) { return {file, line}; }

    const char* file;
    int line;
};

void block_barrier(SourceLine where);
void warp_barrier(unsigned mask, SourceLine where);
// `source` is a lane of the warp.
std::uint64_t shuffle(unsigned mask, std::uint64_t value, int source, SourceLine where);

unsigned char* dynamic_shared_memory();
// Stops the kernel unless the range is aligned and lies within one allocation.
void check_global(const void* address, std::size_t bytes, std::size_t alignment);
void await_previous_kernel();

void copy_async_or_zero(void* shared, const void* global, bool wanted);
void copy_async_commit();
void copy_async_wait(int pending);

bool has_bulk_copies();
void init_copy_barrier(std::uint64_t* barrier);
void copy_bulk(void* shared, const void* global, unsigned bytes, std::uint64_t* barrier, SourceLine where);
void await_copy_barrier(std::uint64_t* barrier, unsigned parity, SourceLine where);

std::uint32_t fma_bf16(std::uint32_t a, std::uint32_t b, std::uint32_t c);
std::uint32_t transpose_matrix(std::uint32_t pair, SourceLine where);
void load_matrices(std::uint32_t* out, const void* row, bool transposed, SourceLine where);

// One lane's fragments. Shapes that need fewer registers use the first ones.
template <class Sum>
struct Fragments {
    std::uint32_t a[4];
    std::uint32_t b[2];
    Sum* c;
    bool is_bf16 = false;
};
// C [m, 8] += A [m, k] * B [k, 8]: signed bytes into int, 16-bit floats into float.
template <int m, int k, class Sum>
void mma(Fragments<Sum> fragments, int first_architecture, SourceLine where);

}  // namespace qwenrt::emulator
