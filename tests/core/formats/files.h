// Writes model files, sound or not, and catches what reading them throws.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "qwenrt/error.h"
#include "support/catch.h"

namespace qwenrt::test {

// Checks that `work` throws `code` with all of `words` in its message.
inline void check_error(const std::function<void()>& work, ErrorCode code, const std::vector<std::string>& words) {
    try {
        work();
        FAIL_CHECK("no error about " << words.front());
    } catch (const Error& error) {
        INFO(error.what());
        CHECK(error.code() == code);
        for (const std::string& word : words) CHECK_THAT(error.what(), ContainsSubstring(word));
    }
}

inline std::string read_bytes(const std::filesystem::path& path) {
    std::string bytes(std::filesystem::file_size(path), '\0');
    std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
    return bytes;
}

template <class T>
std::string raw(T value) {
    return {reinterpret_cast<const char*>(&value), sizeof value};
}

inline std::string safetensors_bytes(const std::string& header, const std::string& data) {
    return raw<std::uint64_t>(header.size()) + header + data;
}

inline std::string gguf_start(std::uint64_t tensors, std::uint64_t keys) {
    return "GGUF" + raw(3) + raw(tensors) + raw(keys);
}

// Each value with its type in front, as GGUF stores it.
inline std::string gguf_name(const std::string& text) { return raw<std::uint64_t>(text.size()) + text; }
inline std::string gguf_value(int value) { return raw(5) + raw(value); }
inline std::string gguf_value(double value) { return raw(6) + raw(static_cast<float>(value)); }
inline std::string gguf_value(bool value) { return raw(7) + raw(value); }
inline std::string gguf_value(const char* text) { return raw(8) + gguf_name(text); }
inline std::string gguf_list(const std::vector<std::string>& texts) {
    std::string bytes = raw(9) + raw(8) + raw<std::uint64_t>(texts.size());
    for (const std::string& text : texts) bytes += gguf_name(text);
    return bytes;
}

struct GgufWriter {
    struct Tensor {
        std::vector<std::uint64_t> shape;  // slowest dimension first
        int type = 0;
    };

    std::map<std::string, std::string> keys;
    std::map<std::string, Tensor> tensors;

    // Past each tensor's first bytes, the data is a hole with room for float32, so that a large model takes no space.
    std::filesystem::path write(const std::filesystem::path& path) const {  // NOLINT(*-use-nodiscard)
        std::string header = "GGUF" + raw(3) + raw<std::uint64_t>(tensors.size()) + raw<std::uint64_t>(keys.size());
        for (const auto& [key, value] : keys) header += gguf_name(key) + value;
        std::uint64_t offset = 0;
        std::vector<std::uint64_t> starts;
        for (const auto& [name, tensor] : tensors) {
            starts.push_back(offset);
            header += gguf_name(name) + raw<std::uint32_t>(tensor.shape.size());
            std::uint64_t bytes = sizeof(float);
            for (auto length = tensor.shape.rbegin(); length != tensor.shape.rend(); ++length) {
                header += raw(*length);
                bytes *= *length;
            }
            header += raw(tensor.type) + raw(offset);
            offset += (bytes + 31) / 32 * 32;
        }
        const std::uint64_t data = (header.size() + 31) / 32 * 32;
        std::ofstream file(path, std::ios::binary);
        file << header;
        for (const std::uint64_t start : starts) file.seekp(static_cast<std::streamoff>(data + start)) << raw(1.0F);
        file.close();
        if (offset > 0) std::filesystem::resize_file(path, data + offset);
        return path;
    }
};

}  // namespace qwenrt::test
