// A template is a program from a downloaded file: nothing it does may hang or exhaust the host.
#pragma once

#include <cstddef>
#include <utility>

#include "core/fail.h"
#include "tokenizer/jinja/text.h"

namespace qwenrt::jinja {

inline constexpr std::size_t max_template_bytes = std::size_t{256} << 10;
inline constexpr std::size_t max_name_bytes = 128;
inline constexpr int max_nesting = 64;  // of brackets and blocks; values may nest twice as deep
inline constexpr int max_depth = 256;   // of the syntax tree, and of evaluation through macros

template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> message, Args&&... args) {
    fail(ErrorCode::chat_template, message, std::forward<Args>(args)...);
}

// Counts one level of recursion while it lives.
class DepthGuard {
public:
    DepthGuard(int& depth, int limit) : depth_(&depth) {
        if (depth >= limit) reject("nesting is deeper than the limit of {}", limit);
        ++depth;
    }
    DepthGuard(const DepthGuard&) = delete;
    DepthGuard& operator=(const DepthGuard&) = delete;
    ~DepthGuard() { --*depth_; }

private:
    int* depth_;
};

// What one rendering may use. It grows with the input, so that no conversation is too long for an ordinary template.
class Budget {
public:
    explicit Budget(std::size_t input_bytes)
        : max_steps_(1'000'000 + (2 * input_bytes)), max_bytes_((std::size_t{32} << 20) + (32 * input_bytes)) {}

    void step() {
        if (++steps_ > max_steps_) reject("rendering takes more than the limit of {} steps", max_steps_);
    }

    // For bytes that are about to be read or written, the output included.
    void spend(std::size_t bytes, std::size_t times = 1) {
        if (times != 0 && bytes > (max_bytes_ - bytes_) / times) {
            reject("rendering handles more than the limit of {} MiB of data", max_bytes_ >> 20);
        }
        bytes_ += bytes * times;
    }

    // For text that is taken apart into characters, which is that much slower than copying it.
    void spend_on_characters(const Text& text) { spend(text.size(), 4); }

private:
    std::size_t max_steps_, max_bytes_;
    std::size_t steps_ = 0, bytes_ = 0;
};

}  // namespace qwenrt::jinja
