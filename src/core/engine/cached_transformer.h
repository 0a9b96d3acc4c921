#pragma once

#include "core/engine/prefix_cache.h"
#include "core/model/transformer.h"

namespace qwenrt {

// A transformer, and the tables of what its caches hold.
struct CachedTransformer {
    // As Transformer's.
    CachedTransformer(const Network& network, int threads, Transformer* neighbour = nullptr)
        : transformer(network, threads, neighbour),
          cache{PageTable(
                    network.head_shape().pages, [this](Page from, Page to) { transformer.copy_page(from, to); },
                    caches_only_on_gpus(network)),
                StateTable(
                    network.head_shape().states,
                    [this](StateSlot from, StateSlot to) { transformer.copy_state(from, to); },
                    caches_only_on_gpus(network))} {}
    CachedTransformer(const CachedTransformer&) = delete;
    CachedTransformer& operator=(const CachedTransformer&) = delete;

    Transformer transformer;
    PrefixCache cache;

private:
    static bool caches_only_on_gpus(const Network& network) {
        return std::ranges::all_of(network.devices,
                                   [](const LoadedDevice& one) { return one.is_gpu || one.shape.mixers() == 0; });
    }
};

}  // namespace qwenrt
