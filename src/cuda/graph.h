#pragma once

#include <cuda_runtime.h>

#include <functional>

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

}  // namespace qwenrt::cuda
