// Loads a model with its blocks on the devices that a test chooses.
#pragma once

#include <functional>

#include "core/model/loading/block_loader.h"
#include "core/model/planning/device_budgets.h"

namespace qwenrt::test {

// `choose` gets a block's index and the devices at hand. The cache has two pages, and a hybrid two states.
inline Network load_assigned(const std::filesystem::path& path, ModelOptions options,
                             const std::function<const Budget*(int block, const Budgets&)>& choose) {
    options = resolve_options(options);
    const Checkpoint checkpoint = open_checkpoint(path);
    const Config config = read_config(checkpoint);
    const Weights weights = find_weights(checkpoint, config, options.quantize);
    const Budgets budgets = find_budgets(options, /*may_be_hypothetical=*/false).budgets;
    Assignment assignment{.cache_tokens = 2 * page_tokens, .batch = page_tokens, .states = 2};
    for (int block = 0; block < std::ssize(weights.blocks); ++block)
        assignment.devices.push_back(choose(block, budgets));
    const Placement placement = lay_out(sizes_of(config, weights.blocks, options), {}, assignment);
    BlockLoader loader(checkpoint.name(), config, weights, options, placement);
    for (int device = 0; device < std::ssize(placement.devices); ++device) loader.load_device(device);
    return loader.finish();
}

}  // namespace qwenrt::test
