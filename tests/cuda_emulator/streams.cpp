// Streams hold their work back until something waits for it. Graphs replay the arguments that they captured.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "cuda_emulator/runtime.h"

namespace qwenrt::emulator {
namespace {

constexpr int default_shared_limit = 48 << 10;

template <class T>
auto find_handle(Runtime& state, std::list<T>& objects, const void* handle) {
    const auto found = std::ranges::find_if(objects, [&](const T& object) { return &object == handle; });
    if (found == objects.end())
        state.misuse(cudaErrorInvalidResourceHandle, "a null or destroyed stream, event or graph");
    return found;
}

cudaError_t destroy_graph(const void* handle) {
    return call([&](Runtime& state) {
        state.graphs.erase(find_handle(state, state.graphs, handle));
        --state.counters.live_objects;
    });
}

// See __launch_bounds__ in device_builtins.h.
int most_threads(const void* kernel) {
    constexpr unsigned char no_op = 0x90;
    int warps = 0;
    while (static_cast<const unsigned char*>(kernel)[warps] == no_op) ++warps;
    return warps == 0 ? max_block_threads : warps * warp_size;
}

void check_limits(Runtime& state, const Gpu& gpu, const Kernel& kernel) {
    const auto refuse = [&](const std::string& problem) {
        state.misuse(cudaErrorInvalidConfiguration,
                     fmt::format("kernel {}: {}", code_address(kernel.address), problem));
    };
    const dim3 blocks = kernel.blocks;
    if (std::min({blocks.x, blocks.y, blocks.z}) == 0 || blocks.x > INT32_MAX || std::max(blocks.y, blocks.z) > 65535) {
        refuse(fmt::format("a grid of {} x {} x {} blocks", blocks.x, blocks.y, blocks.z));
    }
    if (kernel.threads < 1 || kernel.threads > most_threads(kernel.address)) {
        refuse(fmt::format("{} threads, where its bound is {}", kernel.threads, most_threads(kernel.address)));
    }
    const auto raised = gpu.shared_limits.find(kernel.address);
    const std::size_t limit = raised == gpu.shared_limits.end() ? default_shared_limit : raised->second;
    if (kernel.shared_bytes > limit) {
        refuse(fmt::format("{} bytes of shared memory, where its limit is {}", kernel.shared_bytes, limit));
    }
    if (kernel.may_overlap && gpu.profile.architecture < 90) refuse("a dependent launch before sm_90");
}

}  // namespace

Stream& Runtime::find_stream(cudaStream_t handle) {
    Stream& stream = *find_handle(*this, streams, handle);
    if (gpus[stream.ordinal].faulted) throw Refusal{cudaErrorLaunchFailure};
    return stream;
}

void Runtime::enqueue(Stream& stream, Work work) {
    if (stream.capture && stream.capture->invalidated) throw Refusal{cudaErrorStreamCaptureInvalidated};
    (stream.capture ? stream.capture->work : stream.pending).push_back(std::move(work));
}

void Runtime::drain(Stream& stream) { advance(stream, stream.done + stream.pending.size()); }

// A stream that another waits for runs on as far as it can, so that a wait that it lacks shows too.
void Runtime::advance(Stream& stream, std::size_t items) {
    const auto is_blocked = [](const Work& work) {
        const auto* event = std::get_if<Event>(&work);
        return event != nullptr && event->stream != nullptr && event->stream->done < event->items;
    };
    Gpu& gpu = gpus[stream.ordinal];
    while (stream.done < items) {
        const auto first = stream.pending.begin();
        if (is_blocked(*first)) {
            const Event awaited = std::get<Event>(*first);
            Stream& other = *awaited.stream;
            advance(other, awaited.items);
            advance(other, other.done + (std::ranges::find_if(other.pending, is_blocked) - other.pending.begin()));
        }
        const auto end = std::find_if(first, first + static_cast<std::ptrdiff_t>(items - stream.done), is_blocked);
        std::vector<Work> work(std::make_move_iterator(first), std::make_move_iterator(end));
        stream.pending.erase(first, end);
        stream.done += work.size();
        std::erase_if(work, [](const Work& item) { return std::holds_alternative<Event>(item); });
        if (gpu.faulted) continue;
        set_accessible(stream.ordinal, true);
        try {
            execute(*this, work);
        } catch (const KernelFault& fault) {
            faults += fault.report + "\n";
            gpu.faulted = true;
        }
        set_accessible(stream.ordinal, false);
    }
}

void Runtime::forbid_during_capture(const char* call) {
    for (Stream& stream : streams) {
        if (!stream.capture || stream.capture->thread != std::this_thread::get_id()) continue;
        stream.capture->invalidated = true;
        misuse(cudaErrorStreamCaptureUnsupported, fmt::format("{} during a capture", call));
    }
}

cudaError_t set_shared_limit(const void* kernel, int bytes) {
    return call([&](Runtime& state) {
        Gpu& gpu = state.current_gpu();
        if (bytes > gpu.profile.shared_kib << 10) {
            state.misuse(cudaErrorInvalidValue,
                         fmt::format("{} bytes of shared memory on {}", bytes, gpu.profile.name));
        }
        gpu.shared_limits[kernel] = bytes;
    });
}

cudaError_t launch(const cudaLaunchConfig_t& config, const void* address, std::function<void()> thread_body) {
    cudaFuncAttributes attributes{};
    if (const cudaError_t status = get_attributes(&attributes); status != cudaSuccess) return status;
    return call([&](Runtime& state) {
        Stream& stream = state.find_stream(config.stream);
        if (stream.ordinal != current_ordinal()) {
            state.misuse(cudaErrorInvalidResourceHandle, "a launch into the stream of a GPU that is not current");
        }
        if (config.blockDim.y * config.blockDim.z != 1) {
            state.misuse(cudaErrorInvalidConfiguration, "only one-dimensional blocks are emulated");
        }
        const Gpu& gpu = state.current_gpu();
        Kernel kernel{
            .address = address,
            .thread_body = std::move(thread_body),
            .blocks = config.gridDim,
            .threads = static_cast<int>(config.blockDim.x),
            .shared_bytes = config.dynamicSmemBytes,
            .may_overlap = config.numAttrs > 0 && config.attrs->val.programmaticStreamSerializationAllowed != 0,
            .gpu = &gpu.profile};
        check_limits(state, gpu, kernel);
        ++state.counters.kernels_launched;
        state.enqueue(stream, std::move(kernel));
    });
}

}  // namespace qwenrt::emulator

using namespace qwenrt::emulator;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
    return call([&](Runtime& state) {
        state.current_gpu();
        state.count_allocation();
        *stream = reinterpret_cast<cudaStream_t>(&state.streams.emplace_back(Stream{current_ordinal()}));
    });
}

cudaError_t cudaStreamDestroy(cudaStream_t handle) {
    return call([&](Runtime& state) {
        const auto stream = find_handle(state, state.streams, handle);
        state.drain(*stream);
        const auto forget = [&](Event* event) {
            if (event != nullptr && event->stream == &*stream) *event = {};
        };
        for (Event& event : state.events) forget(&event);
        for (Stream& other : state.streams) {
            for (Work& work : other.pending) forget(std::get_if<Event>(&work));
        }
        state.streams.erase(stream);
        --state.counters.live_objects;
    });
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
    return call([&](Runtime& state) {
        Stream& stream = state.find_stream(handle);
        if (stream.capture) {
            stream.capture->invalidated = true;
            state.misuse(cudaErrorStreamCaptureUnsupported, "waiting for a stream during its capture");
        }
        state.forbid_during_capture("cudaStreamSynchronize");
        ++state.counters.waits;
        state.drain(stream);
        if (state.gpus[stream.ordinal].faulted) throw Refusal{cudaErrorLaunchFailure};
    });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
    return call([&](Runtime& state) {
        state.current_gpu();
        state.count_allocation();
        *event = reinterpret_cast<cudaEvent_t>(&state.events.emplace_back());
    });
}

cudaError_t cudaEventDestroy(cudaEvent_t handle) {
    return call([&](Runtime& state) {
        state.events.erase(find_handle(state, state.events, handle));
        --state.counters.live_objects;
    });
}

cudaError_t cudaEventRecord(cudaEvent_t handle, cudaStream_t stream) {
    return call([&](Runtime& state) {
        state.forbid_during_capture("cudaEventRecord");  // allowed, but the event would be of no use outside the graph
        Stream& own = state.find_stream(stream);
        *find_handle(state, state.events, handle) = {&own, own.done + own.pending.size()};
    });
}

cudaError_t cudaEventSynchronize(cudaEvent_t handle) {
    return call([&](Runtime& state) {
        state.forbid_during_capture("cudaEventSynchronize");
        ++state.counters.waits;
        const Event event = *find_handle(state, state.events, handle);
        if (event.stream != nullptr) state.advance(*event.stream, event.items);
        state.current_gpu();
    });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t handle, unsigned /*flags*/) {
    return call([&](Runtime& state) {
        state.forbid_during_capture("cudaStreamWaitEvent");
        state.enqueue(state.find_stream(stream), *find_handle(state, state.events, handle));
    });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode /*mode*/) {
    return call([&](Runtime& state) {
        Stream& stream = state.find_stream(handle);
        if (stream.capture) state.misuse(cudaErrorIllegalState, "beginning a capture twice");
        stream.capture = Capture{std::this_thread::get_id()};
    });
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* graph) {
    return call([&](Runtime& state) {
        *graph = nullptr;
        Stream& stream = state.find_stream(handle);
        if (!stream.capture) state.misuse(cudaErrorIllegalState, "ending a capture that never began");
        Capture capture = *std::exchange(stream.capture, std::nullopt);
        if (capture.invalidated) throw Refusal{cudaErrorStreamCaptureInvalidated};
        state.count_allocation();
        *graph =
            reinterpret_cast<cudaGraph_t>(&state.graphs.emplace_back(Graph{stream.ordinal, std::move(capture.work)}));
    });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t handle, unsigned long long /*flags*/) {
    return call([&](Runtime& state) {
        const Graph& graph = *find_handle(state, state.graphs, handle);
        state.count_allocation();
        ++state.counters.graphs_built;
        *executable = reinterpret_cast<cudaGraphExec_t>(&state.graphs.emplace_back(graph));
    });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t handle) {
    return call([&](Runtime& state) {
        Stream& stream = state.find_stream(handle);
        const Graph& graph = *find_handle(state, state.graphs, executable);
        if (stream.capture || stream.ordinal != graph.ordinal) {
            state.misuse(cudaErrorInvalidValue, "launching a graph during a capture, or on another GPU");
        }
        ++state.counters.graph_launches;
        for (const Work& work : graph.work) state.enqueue(stream, work);
    });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy_graph(graph); }

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return destroy_graph(executable); }
