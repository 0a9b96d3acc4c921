#include "core/model/stage_loader.h"

#include <algorithm>
#include <cmath>

#include "core/backend/host_weights.h"
#include "core/base/fail.h"
#include "core/devices/backends.h"
#include "core/model/key_outliers.h"
#include "core/model/lending.h"

namespace qwenrt {
namespace {

std::uint64_t matrix_bytes(const LinearTensors& tensors) {
    std::uint64_t bytes = 0;
    for (const MatrixSource& part : tensors.parts) bytes += part.shape.bytes();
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
    if (!weights.rope_divisors) return make_rope(config.rope, config.shape.head_size);
    const std::vector<float> divisors = read_vector(*weights.rope_divisors);
    if (!std::ranges::all_of(divisors, [](float divisor) { return divisor > 0 && std::isnormal(divisor); })) {
        fail(ErrorCode::bad_file, "{}: tensor \"{}\" must hold positive numbers", item, weights.rope_divisors->name);
    }
    return make_rope(config.rope, config.shape.head_size, divisors);
}

}  // namespace

void throw_if_cancelled(const std::stop_token& stop) {
    if (stop.stop_requested()) fail(ErrorCode::cancelled, "loading was cancelled");
}

StageLoader::StageLoader(std::string item, const Config& config, const Weights& weights, const ModelOptions& options,
                         const Placement& placement)
    : item_(std::move(item)),
      config_(config),
      weights_(weights),
      options_(options),
      placement_(placement),
      rope_(load_rope(item_, config, weights)),
      head_embeds_(config.tied_head && placement.stages.size() == 1) {
    total_bytes_ = matrix_bytes(weights.head) + (head_embeds_ ? 0 : matrix_bytes(weights.embedding));
    for (const LayerTensors& layer : weights.layers) {
        for (const LinearTensors* linear : layer.linears()) total_bytes_ += matrix_bytes(*linear);
    }
    report();
}

Stage StageLoader::load(int index) {
    const StagePlan& plan = placement_.stages[index];
    Stage stage{.shape = plan.shape, .on_gpu = plan.device.is_gpu()};
    stage.backend = stage.on_gpu
                        ? make_gpu_backend(plan.shape, rope_, plan.device.gpu, options_.threads, plan.plan.weight_bytes)
                        : make_cpu_backend(plan.shape, rope_, options_.isa, options_.threads);
    Backend& backend = *stage.backend;
    for (const LayerTensors& layer : std::span(weights_.layers).subspan(plan.first_layer, plan.shape.layers)) {
        LayerWeights& loaded = stage.layers.emplace_back();
        loaded.qkv = load_linear(backend, layer.qkv);
        loaded.attention = backend.load_attention(attention_source(layer, plan.shape));
        loaded.output = load_linear(backend, layer.output);
        loaded.gate_up = load_linear(backend, layer.gate_up);
        loaded.down = load_linear(backend, layer.down);
    }
    if (index + 1 == std::ssize(placement_.stages)) stage.head = load_linear(backend, weights_.head);
    if (index == 0) stage.embedding = head_embeds_ ? stage.head : load_linear(backend, weights_.embedding);
    return stage;
}

void StageLoader::lend(Stage& cpu, Backend& gpu) const {
    const auto borrow = [&](const std::unique_ptr<Linear>& weights) {
        return gpu.borrow(static_cast<const HostLinear&>(*weights));
    };
    for (const LayerWeights& layer : cpu.layers) {
        cpu.lent_layers.push_back({borrow(layer.qkv),
                                   gpu.load_attention(static_cast<const HostAttention&>(*layer.attention).source),
                                   borrow(layer.output), borrow(layer.gate_up), borrow(layer.down)});
    }
    const MatrixShape& typical = weights_.layers.front().gate_up.parts.front().shape;
    cpu.least_lent_rows =
        least_lent_rows(typical.type, options_.threads, bus_bytes_per_s(placement_.stages[1].device.gpu));
}

std::unique_ptr<Linear> StageLoader::load_linear(Backend& backend, const LinearTensors& tensors) {
    LinearSource source{.epilogue = tensors.epilogue, .norm_epsilon = config_.norm_epsilon};
    for (const MatrixSource& part : tensors.parts) source.parts.push_back(cancellable(part, options_.stop));
    if (tensors.norm) source.norm = read_vector(*tensors.norm);
    for (const MatrixSource& bias : tensors.biases)
        std::ranges::copy(read_vector(bias), std::back_inserter(source.bias));
    std::unique_ptr<Linear> linear = backend.load(source);
    done_bytes_ += matrix_bytes(tensors);
    report();
    return linear;
}

AttentionSource StageLoader::attention_source(const LayerTensors& layer, const DeviceShape& shape) const {
    AttentionSource source{.norm_epsilon = config_.norm_epsilon};
    if (layer.query_norm) source.query_norm = read_vector(*layer.query_norm);
    if (layer.key_norm) source.key_norm = read_vector(*layer.key_norm);
    const std::vector<MatrixSource>& biases = layer.qkv.biases;
    smooth_keys(source, biases.empty() ? std::vector<float>() : read_vector(biases[1]), shape, rope_);
    return source;
}

void StageLoader::report() const {
    if (options_.on_progress) options_.on_progress({item_, done_bytes_, total_bytes_});
}

}  // namespace qwenrt
