#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

namespace qwenrt {

// Runs work(0) to work(count - 1) on this thread and others. The first failure stops the rest.
template <class Work>
void share_out(int count, int threads, const Work& work) {
    std::atomic<int> next = 0;
    const auto take_turns = [&] {
        try {
            for (int index = next++; index < count; index = next++) work(index);
        } catch (...) {
            next = count;
            throw;
        }
    };
    std::vector<std::future<void>> helpers;
    for (int i = 1; i < std::min(threads, count); ++i) helpers.push_back(std::async(std::launch::async, take_turns));
    take_turns();
    for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace qwenrt
