#pragma once

#include <algorithm>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

namespace qwenrt::tools {

// The indices of the `most` highest scores, best first. Equal ones keep their order.
inline std::vector<int> best_first(std::span<const float> scores, std::optional<int> most) {
    std::vector<int> order(scores.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, [&](int a, int b) { return scores[a] != scores[b] ? scores[a] > scores[b] : a < b; });
    if (most && *most < std::ssize(order)) order.resize(*most);
    return order;
}

}  // namespace qwenrt::tools
