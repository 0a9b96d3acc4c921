#include "core/model/config/adapters.h"

#include <cmath>

#include "core/base/fail.h"
#include "core/model/weights/tensor_table.h"

namespace qwenrt {
namespace {

bool adapts(const Adapter& adapter, Role role) {
    return adapter.modules.contains(name_stem(adapter.format(), role, 0)) ||
           adapter.replacements.contains(weight_name(adapter.format(), role));
}

}  // namespace

void add_adapters(const std::vector<LoraAdapter>& wanted, Config& config) {
    for (const auto& [path, scale] : wanted) {
        if (path.empty()) fail(ErrorCode::invalid_argument, "an adapter's path (--lora) is empty");
        if (!std::isfinite(scale))
            fail(ErrorCode::invalid_argument, "the scale of the adapter {} must be finite", path.string());
        auto adapter = std::make_shared<const Adapter>(open_adapter(path, scale));
        if (adapter->format() == Format::gguf && adapter->architecture != config.architecture->name) {
            fail(ErrorCode::invalid_argument, "{} is an adapter for the architecture {}, but the model's is {}",
                 path.string(), excerpt(adapter->architecture), config.architecture->name);
        }
        if (scale == 0) continue;
        if (config.tied_head && config.has_head &&
            (adapts(*adapter, Role::embedding) || adapts(*adapter, Role::head))) {
            config.tied_head = false;
            config.unties_head = true;
        }
        config.adapters.push_back(std::move(adapter));
    }
}

std::string adapters_text(const Config& config) {
    const std::size_t count = config.adapters.size();
    return count == 0 ? "" : fmt::format("{} LoRA adapter{} merged", count, count == 1 ? "" : "s");
}

}  // namespace qwenrt
