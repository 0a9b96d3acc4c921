// What the start-up check reads from two backends, and compares.
#pragma once

#include <string>
#include <vector>

namespace qwenrt {

struct Reading {
    std::string operation;
    int rows = 0;
    std::vector<float> values;
};

// Throws device, naming the operation, at the first row in which they disagree.
void compare_all(const std::vector<Reading>& actual, const std::vector<Reading>& expected);

}  // namespace qwenrt
