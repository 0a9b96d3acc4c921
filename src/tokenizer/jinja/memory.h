// The memory of a rendering's values, counted against a limit. A value is freed by the thread that made it.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace qwenrt::jinja {

// Throws chat_template if this thread's values would take too much.
void* allocate_counted(std::size_t bytes);
void free_counted(void* memory, std::size_t bytes) noexcept;

template <class T>
struct Counted {
    using value_type = T;  // NOLINT(readability-identifier-naming)

    Counted() = default;
    template <class Other>
    Counted(const Counted<Other>& /*other*/) {}

    T* allocate(std::size_t count) { return static_cast<T*>(allocate_counted(count * sizeof(T))); }
    void deallocate(T* memory, std::size_t count) noexcept { free_counted(memory, count * sizeof(T)); }
    bool operator==(const Counted&) const = default;
};

using String = std::basic_string<char, std::char_traits<char>, Counted<char>>;

template <class T>
using Vector = std::vector<T, Counted<T>>;

template <class T>
std::shared_ptr<T> share(T value) {
    return std::allocate_shared<T>(Counted<T>(), std::move(value));
}

}  // namespace qwenrt::jinja
