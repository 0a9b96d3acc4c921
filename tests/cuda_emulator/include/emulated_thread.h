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

void copy_async(void* shared, const void* global);
void copy_async_commit();
void copy_async_wait(int pending);

void load_matrices(std::uint32_t* out, const void* row, bool transposed, SourceLine where);

// One lane's fragments. Shapes that need fewer registers use the first ones.
template <class Sum>
struct Fragments {
    std::uint32_t a[4];
    std::uint32_t b[2];
    Sum* c;
};
// C [m, 8] += A [m, k] * B [k, 8]: signed bytes into int, float16 into float.
template <int m, int k, class Sum>
void mma(Fragments<Sum> fragments, int first_architecture, SourceLine where);

}  // namespace qwenrt::emulator
