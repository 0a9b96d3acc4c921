#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "cuda/queue.h"

namespace qwenrt::cuda {

// Recorded launches, with their arguments frozen.
class Graph {
public:
    // Records what `enqueue` launches on the queue, without running it. Other threads may use the GPU meanwhile.
    Graph(const Queue& queue, const std::function<void()>& enqueue);
    Graph(const Graph&) = delete;
    Graph& operator=(const Graph&) = delete;
    ~Graph();

    void launch() const;

private:
    Queue queue_;
    cudaGraphExec_t executable_ = nullptr;
};

// The latest graphs of one queue.
class Graphs {
public:
    // All that a graph's launches depend on.
    using Key = std::vector<std::uint64_t>;

    // For so many lists of ops in each step.
    explicit Graphs(int stages);

    // Records a graph if the key is new. If the driver has no memory for one, which must not end a request that was
    // planned to fit, `enqueue` launches its work directly.
    void launch(const Queue& queue, const Key& key, const std::function<void()>& enqueue);

private:
    struct Entry {
        Entry(const Queue& queue, const std::function<void()>& enqueue) : graph(queue, enqueue) {}

        Graph graph;
        std::uint64_t last_launch = 0;
    };

    std::size_t most_;
    std::map<Key, Entry> entries_;
    std::uint64_t launches_ = 0;
};

}  // namespace qwenrt::cuda
