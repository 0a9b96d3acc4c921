#include "cuda_emulator/guarded_pages.h"

#include <sys/mman.h>

#include <new>

#include "core/base/numbers.h"

namespace qwenrt::emulator {
namespace {

constexpr std::size_t page_bytes = 4096;
constexpr std::size_t guard_bytes = std::size_t{4} << 20;

}  // namespace

GuardedPages::GuardedPages(std::size_t bytes) : bytes_(round_up(bytes, page_bytes)) {
    void* all = mmap(nullptr, bytes_ + 2 * guard_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (all == MAP_FAILED) throw std::bad_alloc();
    begin_ = static_cast<std::byte*>(all) + guard_bytes;
    set_accessible(true);
}

GuardedPages::~GuardedPages() { munmap(begin_ - guard_bytes, bytes_ + 2 * guard_bytes); }

bool GuardedPages::is_near(const void* address) const {
    return address >= begin() - guard_bytes && address < end() + guard_bytes;
}

void GuardedPages::set_accessible(bool accessible) const {
    mprotect(begin_, bytes_, accessible ? PROT_READ | PROT_WRITE : PROT_NONE);
}

void GuardedPages::discard() const {
    set_accessible(false);
    madvise(begin_, bytes_, MADV_DONTNEED);
}

}  // namespace qwenrt::emulator
