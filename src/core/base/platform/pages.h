#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace qwenrt {

// Zeroed memory straight from the system, in huge pages where it has them. A page costs nothing until it is touched.
class Pages {
public:
    Pages() = default;
    // Throws out_of_memory.
    explicit Pages(std::size_t bytes);

    template <class T = std::byte>
    [[nodiscard]] T* as() const {
        return static_cast<T*>(memory_.get());
    }

private:
    struct Unmap {
        std::size_t bytes;
        void operator()(void* memory) const;
    };
    std::unique_ptr<void, Unmap> memory_;
};

// Hands out consecutive pieces of large mappings, since a mapping's ends get no huge pages. All are freed together.
class PageArena {
public:
    // A piece starts on a page of its own, so that it can be pinned by itself. Throws out_of_memory.
    std::span<std::byte> take(std::size_t bytes);

private:
    std::vector<Pages> mappings_;
    std::span<std::byte> unused_;
};

}  // namespace qwenrt
