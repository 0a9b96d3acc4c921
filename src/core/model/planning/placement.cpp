#include "core/model/planning/placement.h"

#include <algorithm>
#include <cmath>

#include "core/base/numbers.h"
#include "core/model/weights/backend_order.h"

namespace qwenrt {
namespace {

// Each output takes a row of logits, which is 0.6 MB for Qwen. With fewer, scoring a text would take many small steps.
constexpr int least_outputs = 64;

TensorType stored_as(CacheType type) { return type == CacheType::q8_0 ? TensorType::q8_0 : TensorType::f16; }

std::uint64_t weight_bytes(const BlockSizes& block, const Budget& device) {
    std::uint64_t bytes = 0;
    for (const std::vector<MatrixShape>& parts : block.linears) {
        for (const MatrixShape& part : parts) bytes += device.footprint.weight_bytes(part);
    }
    return bytes;
}

void make_room(DeviceShape& shape, const BlockSizes& block) {
    shape.feed_forward = std::max(shape.feed_forward, block.feed_forward);
    if (block.experts.count > 0 && shape.experts.used == 0) shape.experts = block.experts;
}

// The weights of a block that any one row leaves unused.
double idle_weights(const BlockSizes& block, int width) {
    return 3.0 * width * block.experts.feed_forward * (block.experts.count - block.experts.used);
}

// The last layer's feed-forward or experts have only the outputs' rows, so they stream only if MTP needs them all.
void plan_streaming(const ModelSizes& model, const PlanRequest& request, Placement& placement) {
    if (placement.devices.size() < 2 || placement.devices[0].budget.is_gpu()) return;
    const Budget& cpu = placement.devices[0].budget;
    auto& [gpu, shape, plan] = placement.devices[1];
    // In the CPU's products of a weight and a row: the time of the bus for a step, and of the CPU for one row.
    double carried = 0;
    double multiplied = 0;
    const bool has_mtp = std::ranges::any_of(model.blocks, &BlockSizes::is_mtp);
    const auto has_all_rows = [&](const BlockSizes& block) {
        return has_mtp ? !block.is_mtp : block.layer + 1 < model.shape.mixers();
    };
    for (int index = 1; has_all_rows(model.blocks[index]); ++index) {
        if (placement.device_of_block[index] != 0) continue;
        const BlockSizes& block = model.blocks[index];
        placement.streamed_blocks = index + 1;
        make_room(shape, block);
        multiplied -= idle_weights(block, shape.width);
        for (const std::vector<MatrixShape>& parts : block.linears) {
            std::uint64_t bytes = 0;
            for (const MatrixShape& part : parts) {
                bytes += std::max(gpu.footprint.weight_bytes(part), cpu.footprint.weight_bytes(part));
                const double weights = static_cast<double>(part.rows) * part.columns;
                carried += weights * least_streamed_rows(part.type, request.threads, gpu.bus_bytes_per_s);
                multiplied += weights;
            }
            shape.borrowed_bytes = std::max(shape.borrowed_bytes, bytes);
        }
    }
    if (multiplied > 0) placement.least_streamed_rows = static_cast<int>(std::lround(carried / multiplied));
}

// Of a device that has no block yet.
DeviceShape empty_shape(const ModelSizes& model, const PlanRequest& request, const Assignment& assignment) {
    DeviceShape shape = model.shape;
    shape.layers = shape.delta_net.layers = shape.feed_forward = shape.stages = 0;
    shape.experts = {};
    shape.pages = ceil_div(assignment.cache_tokens, page_tokens);
    shape.max_rows = std::min(assignment.batch, assignment.cache_tokens);
    shape.context = std::min(request.context, assignment.cache_tokens);
    shape.states = assignment.states;
    return shape;
}

}  // namespace

ModelSizes sizes_of(const Config& config, std::span<const BlockSpec> blocks, const ModelOptions& options) {
    ModelSizes sizes{.shape = config.shape, .tied_head = config.tied_head};
    sizes.shape.key_cache = stored_as(options.key_cache);
    sizes.shape.value_cache = stored_as(options.value_cache);
    for (const BlockSpec& spec : blocks) {
        BlockSizes block{spec.kind, std::min(spec.layer, config.shape.mixers() - 1)};
        block.is_mtp = spec.is_mtp;
        block.is_recurrent = spec.kind == BlockKind::mixer && !spec.is_mtp && config.is_recurrent[spec.layer];
        for (const LinearSpec* linear : spec.linears()) {
            std::vector<MatrixShape>& parts = block.linears.emplace_back();
            for (const MatrixSource& part : backend_parts(*linear, config)) parts.push_back(part.shape);
            if (linear->in == Buffer::intermediate) block.feed_forward = parts.front().columns;
        }
        const ExpertShape& experts = config.shape.experts;
        if (spec.kind == BlockKind::router) {
            block.experts = {.count = experts.count, .shared_feed_forward = experts.shared_feed_forward};
            block.feed_forward = experts.shared_feed_forward;
        }
        if (spec.kind == BlockKind::experts) block.experts = experts;
        sizes.blocks.push_back(std::move(block));
    }
    return sizes;
}

int least_streamed_rows(TensorType type, int threads, std::optional<double> bus_bytes_per_s) {
    constexpr double usual_bus = 16e9;  // a laptop's: eight lanes of PCI Express 4
    constexpr double bus_efficiency = 0.7;
    // Fewer take the CPU little longer than reading the weights, which no bus beats.
    constexpr int fewest = 16;
    const TypeTraits& layout = traits(type);
    const double weights_per_s = threads * (layout.has_integers() ? 100e9 : 40e9);
    const double carried_per_s =
        bus_bytes_per_s.value_or(usual_bus) * bus_efficiency * layout.block / layout.block_bytes;
    return std::max(fewest, static_cast<int>(std::ceil(weights_per_s / carried_per_s)));
}

Placement lay_out(const ModelSizes& model, const PlanRequest& request, const Assignment& assignment) {
    Placement placement{.cache_tokens = assignment.cache_tokens};
    std::vector<PlacedDevice>& devices = placement.devices;
    for (std::size_t index = 0; index < model.blocks.size(); ++index) {
        const BlockSizes& block = model.blocks[index];
        const Budget& budget = *assignment.devices[index];
        auto device = std::ranges::find(devices, budget.ordinal, [](const auto& one) { return one.budget.ordinal; });
        if (device == devices.end()) {
            device = devices.insert(
                device,
                {budget, empty_shape(model, request, assignment), {budget.name, budget.description_with_tier()}});
        }
        placement.device_of_block.push_back(static_cast<int>(device - devices.begin()));

        DeviceShape& shape = device->shape;
        if (index == 0 || assignment.devices[index - 1]->ordinal != budget.ordinal) ++shape.stages;
        make_room(shape, block);
        if (block.kind == BlockKind::experts && !block.is_mtp) ++device->plan.expert_layers;
        if (block.kind == BlockKind::mixer) ++(block.is_recurrent ? shape.delta_net.layers : shape.layers);
        if (block.kind == BlockKind::mixer && block.is_mtp) ++shape.mtp_layers;
        device->plan.layers = shape.mixers();
        if (block.kind == BlockKind::head) {
            shape.max_outputs = std::min(shape.max_rows, std::max(least_outputs, request.parallel + max_draft_tokens));
            if (model.tied_head && device == devices.begin()) continue;  // it is the embedding
        }
        device->plan.weight_bytes += weight_bytes(block, budget);
    }
    if (assignment.streams_prompts) plan_streaming(model, request, placement);

    std::uint64_t pinned_bytes = 0;
    for (auto& [budget, shape, plan] : devices) {
        plan.cache_bytes = shape.cache_bytes() + shape.state_bytes();
        plan.scratch_bytes = budget.footprint.scratch_bytes(shape);
        pinned_bytes += budget.footprint.pinned_bytes(shape);
        // The host keeps a few copies of a step's outputs for MTP, and up to a page of them for each request.
        const int kept_rows = 5 * shape.max_rows + request.parallel * page_tokens;
        pinned_bytes += sizeof(float) * shape.mtp_layers * kept_rows * shape.width;
    }
    if (!devices.front().budget.is_gpu()) devices.front().plan.scratch_bytes += pinned_bytes;
    return placement;
}

bool Placement::fits() const { return std::ranges::all_of(devices, &PlacedDevice::fits); }

int Placement::gpu_layers() const {
    int layers = 0;
    for (const PlacedDevice& device : devices) layers += device.budget.is_gpu() ? device.plan.layers : 0;
    return layers;
}

int Placement::whole_gpu_layers() const {
    const int bare = cpu_expert_layers() > 0 ? cpu_expert_layers() - devices.front().plan.layers : 0;
    return gpu_layers() - bare;
}

}  // namespace qwenrt
