#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

namespace qwenrt::tools {

// One line on a terminal's standard error, and nothing elsewhere. Work that ends quickly shows none.
class ProgressBar {
public:
    ProgressBar() = default;
    ProgressBar(const ProgressBar&) = delete;
    ProgressBar& operator=(const ProgressBar&) = delete;
    ~ProgressBar() { clear(); }

    void show(std::string_view label, std::uint64_t done, std::uint64_t total, std::string_view amount);
    [[nodiscard]] bool is_visible() const { return visible_; }
    // Frees the line for other text.
    void clear();

private:
    std::chrono::steady_clock::time_point last_drawn_ = std::chrono::steady_clock::now();
    int percent_ = 0;
    bool visible_ = false;
};

}  // namespace qwenrt::tools
