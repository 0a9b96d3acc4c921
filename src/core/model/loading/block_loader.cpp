#include "core/model/loading/block_loader.h"

#include <algorithm>
#include <cmath>

#include "core/base/fail.h"
#include "core/devices/backends.h"
#include "core/model/prompt_streaming.h"
#include "core/model/weights/backend_order.h"
#include "core/model/weights/key_outliers.h"

namespace qwenrt {
namespace {

std::uint64_t matrix_bytes(const LinearSpec& spec) {
    std::uint64_t bytes = 0;
    for (const Weight& part : spec.parts) bytes += part.source.shape.bytes();
    return bytes;
}

// A backend reads in small pieces, so even the largest matrix stops promptly.
MatrixSource cancellable(MatrixSource source, const std::stop_token& stop) {
    source.read_rows = [read_rows = std::move(source.read_rows), stop](int first_row, int count, std::byte* out) {
        throw_if_cancelled(stop);
        read_rows(first_row, count, out);
    };
    return source;
}

Rope load_rope(const std::string& item, const Config& config, const Weights& weights) {
    if (!weights.rope_divisors) return backend_rope(config);
    const std::vector<float> divisors = read_vector(*weights.rope_divisors);
    if (!std::ranges::all_of(divisors, [](float divisor) { return divisor > 0 && std::isnormal(divisor); })) {
        fail(ErrorCode::bad_file, "{}: tensor \"{}\" must hold positive numbers", item, weights.rope_divisors->name);
    }
    return backend_rope(config, divisors);
}

}  // namespace

void throw_if_cancelled(const std::stop_token& stop) {
    if (stop.stop_requested()) fail(ErrorCode::cancelled, "loading was cancelled");
}

BlockLoader::BlockLoader(std::string item, const Config& config, const Weights& weights, const ModelOptions& options,
                         const Placement& placement)
    : item_(std::move(item)),
      config_(config),
      weights_(weights),
      options_(options),
      placement_(placement),
      rope_(load_rope(item_, config, weights)),
      network_{std::vector<LoadedDevice>(placement.devices.size()), std::vector<Block>(weights.blocks.size())},
      head_embeds_(config.tied_head && placement.device_of_block.back() == 0) {
    for (const BlockSpec& block : std::span(weights.blocks).subspan(head_embeds_ ? 1 : 0)) {
        for (const LinearSpec* linear : block.linears()) total_bytes_ += matrix_bytes(*linear);
    }
    report();
}

void BlockLoader::load_device(int index) {
    const auto& [budget, shape, plan] = placement_.devices[index];
    LoadedDevice& device = network_.devices[index];
    device.shape = shape;
    device.is_gpu = budget.is_gpu();
    device.backend = device.is_gpu ? make_gpu_backend(shape, rope_, budget.gpu, options_.threads, plan.weight_bytes)
                                   : make_cpu_backend(shape, rope_, options_.isa, options_.threads);
    for (std::size_t place = head_embeds_ ? 1 : 0; place < weights_.blocks.size(); ++place) {
        if (placement_.device_of_block[place] != index) continue;
        const BlockSpec& spec = weights_.blocks[place];
        Block& block = network_.blocks[place];
        block.device = index;
        for (const OpSpec& op : spec.ops)
            block.ops.push_back(std::visit([&](const auto& each) { return load_op(device, spec.kind, each); }, op));
    }
    if (head_embeds_ && index == 0) network_.blocks.front().ops = {EmbedOp{device.weights.linears.back().get()}};
    if (config_.uses_mtp && index == placement_.device_of_block.back()) load_mtp_head(device);
}

void BlockLoader::load_mtp_head(LoadedDevice& device) {
    const LinearSpec& head = *weights_.blocks.back().linears().front();
    const std::vector<Weight>& norms = std::ranges::find(weights_.blocks, true, &BlockSpec::is_mtp)->host_norms;
    const auto norm = [&](Role role) { return read_vector(std::ranges::find(norms, role, &Weight::role)->source); };
    const int rows = config_.shape.vocabulary_rows;
    Mtp& mtp = network_.mtp.emplace(Mtp{.short_head_rows = std::min(round_up(rows / 4, 32), rows),
                                        .embedding_norm = norm(Role::mtp_embedding_norm),
                                        .hidden_norm = norm(Role::mtp_hidden_norm),
                                        .final_norm = norm(Role::mtp_final_norm),
                                        .model_norm = read_vector(head.norm->source),
                                        .norm_epsilon = config_.norm_epsilon});
    auto& linears = device.weights.linears;
    const Linear& owner = *linears.back();
    LinearSource source{{head.parts.front().source}, Epilogue::store, mtp.final_norm, mtp.norm_epsilon};
    mtp.head = linears.emplace_back(device.backend->share(owner, source)).get();
    source.parts.front().shape.rows = mtp.short_head_rows;
    mtp.short_head = linears.emplace_back(device.backend->share(owner, source)).get();
}

Network BlockLoader::finish() {
    if (network_.mtp) {
        const auto own = std::ranges::count(weights_.blocks, true, &BlockSpec::is_mtp);
        const auto head = network_.blocks.end() - 1;
        network_.mtp->blocks.assign(head - own, head);
        network_.blocks.erase(head - own, head);
    }
    return std::move(network_);
}

void BlockLoader::set_up_streaming() {
    network_.streamed = stream_blocks(network_, placement_.streamed_blocks, placement_.least_streamed_rows);
}

Op BlockLoader::load_op(LoadedDevice& device, BlockKind kind, const LinearSpec& spec) {
    const Linear* weights = load_linear(device, spec);
    if (kind == BlockKind::embedding) return EmbedOp{weights};
    return LinearOp{spec.in, weights, spec.out};
}

Op BlockLoader::load_op(LoadedDevice& device, BlockKind /*kind*/, const AttentionSpec& spec) {
    AttentionSource source{.norm_epsilon = config_.norm_epsilon};
    if (spec.query_norm) source.query_norm = backend_head_norm(read_vector(spec.query_norm->source), config_);
    if (spec.key_norm) source.key_norm = backend_head_norm(read_vector(spec.key_norm->source), config_);
    smooth_keys(source, spec.key_bias ? read_vector(*spec.key_bias) : std::vector<float>(), device.shape, rope_);
    auto& attentions = device.weights.attentions;
    attentions.push_back(device.backend->load_attention(source));
    return AttentionOp{static_cast<int>(attentions.size()) - 1, attentions.back().get()};
}

Op BlockLoader::load_op(LoadedDevice& device, BlockKind /*kind*/, const DeltaNetSpec& spec) const {
    DeltaNetSource source{.decay_rate = read_vector(spec.decay_rate.source),
                          .decay_bias = read_vector(spec.decay_bias.source),
                          .norm = read_vector(spec.norm.source),
                          .norm_epsilon = config_.norm_epsilon};
    const std::vector<float> by_channel = read_vector(spec.convolution.source);
    for (std::size_t tap = 0; tap < convolution_taps; ++tap) {
        for (std::size_t i = tap; i < by_channel.size(); i += convolution_taps)
            source.convolution.push_back(by_channel[i]);
    }
    auto& delta_nets = device.weights.delta_nets;
    delta_nets.push_back(device.backend->load_delta_net(source));
    return DeltaNetOp{static_cast<int>(delta_nets.size()) - 1, delta_nets.back().get()};
}

Op BlockLoader::load_op(LoadedDevice& device, BlockKind /*kind*/, const RouterSpec& spec) {
    RouterOp op{load_linear(device, spec.router)};
    if (const auto& shared = spec.shared) {
        op.shared = {load_linear(device, shared->router), load_linear(device, shared->gate_up),
                     load_linear(device, shared->down)};
    }
    return op;
}

Op BlockLoader::load_op(LoadedDevice& device, BlockKind /*kind*/, const ExpertsSpec& spec) {
    return ExpertsOp{load_linear(device, spec.gate_up), load_linear(device, spec.down), config_.normalizes_experts};
}

const Linear* BlockLoader::load_linear(LoadedDevice& device, const LinearSpec& spec) {
    LinearSource source{.epilogue = spec.epilogue, .norm_epsilon = config_.norm_epsilon};
    if (spec.norm) source.norm = read_vector(spec.norm->source);
    for (const MatrixSource& part : backend_parts(spec, config_))
        source.parts.push_back(cancellable(part, options_.stop));
    for (const Weight& part : spec.parts) {
        if (part.bias) std::ranges::copy(read_vector(*part.bias), std::back_inserter(source.bias));
    }
    device.weights.linears.push_back(device.backend->load(source));
    done_bytes_ += matrix_bytes(spec);
    report();
    return device.weights.linears.back().get();
}

void BlockLoader::report() const {
    if (options_.on_progress) options_.on_progress({item_, done_bytes_, total_bytes_});
}

}  // namespace qwenrt
