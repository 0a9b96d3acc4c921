// Composes the start of a GGUF file: metadata, and the list of tensors.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/formats/gguf.h"

namespace qwenrt {

class GgufHeader {
public:
    // llama.cpp insists on each key's exact type, so callers name it: bool, std::int32_t, std::uint32_t, float,
    // std::string, or a vector of one.
    template <class T>
    void add(std::string_view key, const std::type_identity_t<T>& value) {
        put(keys_, key);
        put(keys_, type_of(value));
        put(keys_, value);
        ++key_count_;
    }

    // A key and its value, as another file holds them.
    void add_record(std::string_view bytes);

    // Returns its offset from the header's end.
    std::uint64_t add_tensor(const MatrixSource& tensor);

    [[nodiscard]] std::string bytes() const;
    [[nodiscard]] std::uint64_t data_bytes() const { return data_bytes_; }

private:
    static GgufValueType type_of(bool /*value*/) { return GgufValueType::boolean; }
    static GgufValueType type_of(std::int32_t /*value*/) { return GgufValueType::i32; }
    static GgufValueType type_of(std::uint32_t /*value*/) { return GgufValueType::u32; }
    static GgufValueType type_of(float /*value*/) { return GgufValueType::f32; }
    static GgufValueType type_of(std::string_view /*value*/) { return GgufValueType::string; }
    template <class T>
    static GgufValueType type_of(const std::vector<T>& /*value*/) {
        return GgufValueType::array;
    }

    template <class T>
    static void put(std::string& out, const T& value) {
        if constexpr (std::is_scalar_v<T>) {
            out.append(reinterpret_cast<const char*>(&value), sizeof value);
        } else if constexpr (std::is_convertible_v<T, std::string_view>) {
            put<std::uint64_t>(out, value.size());
            out += value;
        } else {
            put(out, type_of(typename T::value_type()));
            put<std::uint64_t>(out, value.size());
            for (const auto& item : value) put(out, item);
        }
    }

    std::string keys_, tensors_;
    std::uint64_t key_count_ = 0, tensor_count_ = 0, data_bytes_ = 0;
};

}  // namespace qwenrt
