#include "cuda/graph.h"

#include <algorithm>

#include "cuda/runtime.h"
#include "qwenrt/error.h"

namespace qwenrt::cuda {

Graph::Graph(const Queue& queue, const std::function<void()>& enqueue) : queue_(queue) {
    const std::shared_lock lock(recording_mutex());
    check(cudaStreamBeginCapture(queue.stream, cudaStreamCaptureModeThreadLocal), "begin a graph");
    cudaGraph_t graph = nullptr;
    try {
        enqueue();
    } catch (...) {
        ignore(cudaStreamEndCapture(queue.stream, &graph));
        if (graph != nullptr) ignore(cudaGraphDestroy(graph));
        throw;
    }
    check(cudaStreamEndCapture(queue.stream, &graph), "record a graph");
    const cudaError_t status = cudaGraphInstantiate(&executable_, graph, 0);
    ignore(cudaGraphDestroy(graph));
    check(status, "build a graph");
}

Graph::~Graph() {
    const DeviceScope scope(queue_.hardware.ordinal);
    ignore(cudaGraphExecDestroy(executable_));
}

void Graph::launch() const { check(cudaGraphLaunch(executable_, queue_.stream), "launch a graph"); }

// Each stage needs about one for each number of requests that run together.
Graphs::Graphs(int stages) : most_(std::size_t{80} * stages) {}

void Graphs::launch(const Queue& queue, const Key& key, const std::function<void()>& enqueue) {
    try {
        if (entries_.size() == most_ && !entries_.contains(key)) {
            entries_.erase(
                std::ranges::min_element(entries_, {}, [](const auto& one) { return one.second.last_launch; }));
        }
        Entry& entry = entries_.try_emplace(key, queue, enqueue).first->second;
        entry.last_launch = ++launches_;
        entry.graph.launch();
    } catch (const Error& error) {
        if (error.code() != ErrorCode::out_of_memory) throw;
        entries_.clear();  // which makes room for the next
        enqueue();
    }
}

}  // namespace qwenrt::cuda
