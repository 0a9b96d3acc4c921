// A template is a program from a downloaded file: nothing it does may hang or exhaust the host.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

#include "core/base/fail.h"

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

// The work that one rendering may do. Up to a ceiling, it grows with the input.
class Budget {
public:
    explicit Budget(std::size_t input_bytes)
        : max_steps_(std::min<std::size_t>(1'000'000 + (2 * input_bytes), 8'000'000)),
          bytes_left_(max_steps_ * bytes_per_step) {}

    void step() { spend(bytes_per_step); }

    // For bytes that are about to be read or written, the output included.
    void spend(std::size_t bytes, std::size_t times = 1) {
        if (times != 0 && bytes > bytes_left_ / times) {
            reject("rendering takes more than the limit of {} steps, where {} bytes of data count as one", max_steps_,
                   bytes_per_step);
        }
        bytes_left_ -= bytes * times;
    }

    // For text that is taken apart into characters, which is that much slower than copying it.
    void spend_on_characters(std::size_t bytes) { spend(bytes, 12); }

private:
    static constexpr std::size_t bytes_per_step = 32;

    std::size_t max_steps_;
    std::size_t bytes_left_;
};

}  // namespace qwenrt::jinja
