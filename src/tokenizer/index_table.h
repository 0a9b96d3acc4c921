#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <random>
#include <string_view>
#include <vector>

namespace qwenrt {

// An open-addressing hash table of indices into an array that holds the keys: four bytes a slot. Each table
// has a random seed, so that no file can choose keys that collide.
class IndexTable {
public:
    static constexpr std::int32_t none = -1;

    // Room for `count` entries, at most two thirds full.
    explicit IndexTable(std::size_t count = 0) : slots_(std::bit_ceil(count + (count / 2) + 1), none) {}

    [[nodiscard]] std::uint64_t hash_of(std::string_view bytes) const {
        std::uint64_t hash = mix(seed_ + bytes.size());
        std::uint64_t word = 0;
        for (; bytes.size() > sizeof word; bytes.remove_prefix(sizeof word)) {
            std::memcpy(&word, bytes.data(), sizeof word);
            hash = mix(hash ^ word);
        }
        for (const char byte : bytes) word = word << 8 | static_cast<unsigned char>(byte);
        return hash ^ word;
    }

    // The stored index for which `has_key` holds, or none.
    template <class HasKey>
    [[nodiscard]] std::int32_t find(std::uint64_t hash, HasKey has_key) const {
        return slots_[probe(hash, has_key)];
    }

    // Replaces an entry with the same key.
    template <class HasKey>
    void insert(std::uint64_t hash, std::int32_t index, HasKey has_key) {
        slots_[probe(hash, has_key)] = index;
    }

private:
    static std::uint64_t mix(std::uint64_t bits) {
        const __uint128_t product = __uint128_t{bits} * 0x9E3779B97F4A7C15;
        return static_cast<std::uint64_t>(product ^ product >> 64);
    }

    template <class HasKey>
    [[nodiscard]] std::size_t probe(std::uint64_t hash, HasKey has_key) const {
        const std::size_t mask = slots_.size() - 1;
        std::size_t slot = mix(mix(hash ^ seed_)) & mask;
        while (slots_[slot] != none && !has_key(slots_[slot])) slot = (slot + 1) & mask;
        return slot;
    }

    std::vector<std::int32_t> slots_;
    std::uint64_t seed_ = mix(std::random_device()());
};

}  // namespace qwenrt
