#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "tokenizer/jinja/memory.h"

namespace qwenrt::jinja {

enum class Origin : char { own = 0, caller = 1 };

// Valid UTF-8 that knows, for each byte, whether the template or its caller wrote it. Offsets are in bytes.
class Text {
public:
    Text() = default;
    explicit Text(std::string_view bytes, Origin origin = Origin::own) { append(bytes, origin); }

    [[nodiscard]] std::string_view bytes() const { return bytes_; }
    // As long as bytes(), and nonzero at the caller's.
    [[nodiscard]] std::string_view origins() const { return origins_; }
    [[nodiscard]] Origin origin(std::size_t offset) const { return static_cast<Origin>(origins_[offset]); }
    [[nodiscard]] std::size_t size() const { return bytes_.size(); }

    void reserve(std::size_t size) {
        bytes_.reserve(size);
        origins_.reserve(size);
    }

    void append(std::string_view bytes, Origin origin = Origin::own) {
        bytes_ += bytes;
        origins_.append(bytes.size(), static_cast<char>(origin));
    }

    void append(const Text& other, std::size_t begin = 0, std::size_t size = String::npos) {
        bytes_.append(other.bytes_, begin, size);
        origins_.append(other.origins_, begin, size);
    }

    [[nodiscard]] Text part(std::size_t begin, std::size_t end) const {
        Text result;
        result.append(*this, begin, end - begin);
        return result;
    }

private:
    String bytes_;
    String origins_;
};

// Python's str.isspace.
constexpr bool is_space(char32_t code) {
    return (code >= 0x09 && code <= 0x0D) || (code >= 0x1C && code <= 0x20) || code == 0x85 || code == 0xA0 ||
           code == 0x1680 || (code >= 0x2000 && code <= 0x200A) || code == 0x2028 || code == 0x2029 || code == 0x202F ||
           code == 0x205F || code == 0x3000;
}

}  // namespace qwenrt::jinja
