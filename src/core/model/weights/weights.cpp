#include "core/model/weights/weights.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/base/fail.h"
#include "core/formats/fp8_weights.h"
#include "core/model/weights/adapting.h"
#include "core/model/weights/hybrid_tensors.h"
#include "core/model/weights/recipe.h"
#include "core/model/weights/reordering.h"
#include "core/model/weights/stacking.h"
#include "core/model/weights/tensor_table.h"
#include "core/tensor/float_rows.h"

namespace qwenrt {
namespace {

[[noreturn]] void reject_type(const StoredTensor& tensor, Format format) {
    std::string names;
    for (const TypeTraits& type : tensor_types) {
        if (format == Format::gguf ? type.is_gguf() : !type.quantized())
            names += fmt::format("{}{}", names.empty() ? "" : ", ", type.name);
    }
    fail(ErrorCode::unsupported, "{}: tensor {} has type {}, but qwenrt runs only {}; use the model's {}",
         tensor.file->name(), excerpt(tensor.name), excerpt(tensor.type_name), names,
         format == Format::gguf ? "Q4_K_M or Q8_0 file" : "BF16 original or a GGUF file");
}

// GGUF may drop a length of 1 that folders have.
std::vector<std::uint64_t> with_stored_rank(Role role, const std::vector<std::uint64_t>& shape, std::size_t rank) {
    if (role == Role::shared_router && rank == 1) return {shape.back()};
    if (role == Role::convolution && rank == 3) return {shape.front(), 1, shape.back()};
    return shape;
}

// AutoGPTQ gave every matrix a bias.
bool is_zero_bias(const StoredTensor& tensor) {
    constexpr std::uint64_t most_bytes = 1 << 24;
    if (!tensor.name.ends_with(".bias") || tensor.bytes > most_bytes) return false;
    return tensor.file->read_up_to(tensor.offset, tensor.bytes).find_first_not_of('\0') == std::string::npos;
}

// A backend reorders the input once for all parts. GPTQ gives matrices with the same input the same order.
void agree_on_column_order(std::vector<Weight>& parts) {
    const auto differs = [&](const Weight& part) { return part.source.column_order != parts[0].source.column_order; };
    if (std::ranges::none_of(parts, differs)) return;
    for (Weight& part : parts) {
        if (!part.source.column_order.empty()) part.source = as_float32(part.source);
    }
}

class Finder {
public:
    Finder(const Checkpoint& checkpoint, const Config& config)
        : checkpoint_(checkpoint), config_(config), format_(checkpoint.location.format) {}

    Weights find_all() {
        AdapterMerger merger(config_);
        Weights weights{list_blocks(config_, [&](Role role, int index, bool has_bias) {
            return merger.adapt(find(role, index, has_bias), index);
        })};
        merger.reject_unused();
        if (format_ == Format::gguf && !is_hybrid() &&
            checkpoint_.tensors.contains(weight_name(format_, Role::rope_divisors))) {
            weights.rope_divisors = weight(Role::rope_divisors, 0);
        }
        const std::string classifier(classifier_name(format_));
        if (config_.pooling.type == PoolingType::rank && checkpoint_.tensors.contains(classifier)) {
            weights.classifier = take(Role::head, classifier,
                                      {format_ == Format::gguf ? 2U : 1U, static_cast<unsigned>(config_.shape.width)});
        }
        weights.stored_head = weights.blocks.back().linears().front()->parts.front().source;
        reject_unused();
        return weights;
    }

private:
    [[nodiscard]] bool is_hybrid() const { return config_.architecture->is_hybrid(); }

    // A tied pair may be saved under either name.
    [[nodiscard]] Role stored_role(Role role) const {
        const bool is_one_table = config_.tied_head || config_.unties_head;
        if (!is_one_table || (role != Role::embedding && role != Role::head)) return role;
        return checkpoint_.tensors.contains(weight_name(format_, Role::head)) ? Role::head : Role::embedding;
    }

    Weight find(Role role, int index, bool has_bias) {
        if (index == config_.shape.mixers() && format_ != Format::gguf) index = folder_mtp_layer;
        Weight found{role, weight(stored_role(role), index)};
        if (is_hybrid() && format_ != Format::gguf)
            found.source = in_gguf_form(role, found.source, config_.shape.delta_net);
        if (is_router(role) || role == Role::convolution) found.source = as_float32(found.source);
        if (has_bias)
            found.bias = take(role, bias_name(format_, role, index), {weight_shape(role, config_.shape).front()});
        return found;
    }

    MatrixSource weight(Role role, int index) {
        const std::vector<std::uint64_t> shape = weight_shape(role, config_.shape);
        if (shape.size() == 3) return stack(role, index, shape);
        if ((role == Role::delta_qkv || role == Role::delta_z) && fuses_qkvz(index))
            return part_of_qkvz(role, weight(Role::delta_qkvz, index), config_.shape.delta_net);
        return matrix(role, name_stem(format_, role, index), weight_name(checkpoint_, role, index), shape);
    }

    [[nodiscard]] bool fuses_qkvz(int index) const {
        return config_.architecture->hybrid == Hybrid::next &&
               !checkpoint_.tensors.contains(weight_name(Format::gguf, Role::delta_qkv, index));
    }

    MatrixSource stack(Role role, int index, const std::vector<std::uint64_t>& shape) {
        const auto name_of = [&](Role whole) {
            return format_ == Format::gguf ? weight_name(format_, whole, index) : name_stem(format_, whole, index);
        };
        if (const std::string fused = name_of(Role::expert_gate_up);
            role != Role::expert_down && checkpoint_.tensors.contains(fused)) {
            return unfused(take(role, fused, weight_shape(Role::expert_gate_up, config_.shape)),
                           role == Role::expert_gate ? 0 : 1);
        }
        if (format_ == Format::gguf || checkpoint_.tensors.contains(name_of(role)))
            return take(role, name_of(role), shape);
        std::vector<MatrixSource> matrices;
        for (int expert = 0; expert < config_.shape.experts.count; ++expert) {
            const std::string stem = expert_stem(role, index, expert);
            matrices.push_back(matrix(role, stem, stem + ".weight", {shape[1], shape[2]}));
        }
        return stacked(name_of(role), std::move(matrices));
    }

    MatrixSource matrix(Role role, const std::string& stem, const std::string& name,
                        const std::vector<std::uint64_t>& shape) {
        const bool may_be_packed =
            config_.packing && shape.size() == 2 && role != Role::embedding && role != Role::convolution;
        if (!may_be_packed || !checkpoint_.tensors.contains(stem + ".qweight")) return take(role, name, shape);
        PackedMatrix packed = find_packed_matrix(checkpoint_, *config_.packing, stem, static_cast<int>(shape.front()),
                                                 static_cast<int>(shape.back()));
        used_.insert(packed.tensors.begin(), packed.tensors.end());
        return std::move(packed.source);
    }

    MatrixSource take(Role role, const std::string& name, const std::vector<std::uint64_t>& shape) {
        const StoredTensor& tensor = find_tensor(checkpoint_, name);
        used_.insert(&tensor);
        if (fp8_blocks_ && is_fp8(tensor) && shape.size() > 1) {
            require_shape(tensor, shape);
            const StoredTensor& scales = find_tensor(checkpoint_, name + "_scale_inv");
            used_.insert(&scales);
            return fp8_source(tensor, scales, *fp8_blocks_);
        }
        if (!tensor.type) reject_type(tensor, format_);
        require_shape(tensor, with_stored_rank(role, shape, tensor.shape.size()));
        if (shape.size() == 1 && traits(*tensor.type).quantized()) {
            reject_tensor(tensor, fmt::format("is {}, but a vector must be F32, F16 or BF16", tensor.type_name));
        }
        const bool is_paired = format_ == Format::gguf && config_.architecture->gguf_pairs_rows &&
                               (role == Role::query || role == Role::key);
        const MatrixSource source = stored_source(tensor, shape);
        return is_paired ? unpaired(source, config_.shape.head_size) : source;
    }

    void reject_unused() const {
        for (const auto& [name, tensor] : checkpoint_.tensors) {
            // Older checkpoints saved RoPE's frequencies, which transformers too computes afresh.
            if (used_.contains(&tensor) || name.ends_with(".rotary_emb.inv_freq")) continue;
            if (is_hybrid() && is_beside_the_model(name, config_)) continue;
            if (config_.packing && is_zero_bias(tensor)) continue;
            fail(ErrorCode::unsupported,
                 "{}: tensor {} has no place in the {} model that its settings describe, and ignoring it would change "
                 "the results",
                 tensor.file->name(), excerpt(name), config_.architecture->name);
        }
    }

    const Checkpoint& checkpoint_;
    const Config& config_;
    Format format_;
    std::optional<Fp8Blocks> fp8_blocks_ = read_fp8_blocks(checkpoint_.settings);
    std::set<const StoredTensor*> used_;
};

}  // namespace

Weights find_weights(const Checkpoint& checkpoint, const Config& config, Quantize quantize) {
    Weights weights = Finder(checkpoint, config).find_all();
    for (BlockSpec& block : weights.blocks) {
        for (LinearSpec* linear : block.linears()) agree_on_column_order(linear->parts);
    }
    apply_recipe(quantize, config, weights.blocks);
    return weights;
}

Weights find_usable_weights(const Checkpoint& checkpoint, Config& config, Quantize quantize,
                            const LogCallback& on_log) {
    try {
        return find_weights(checkpoint, config, quantize);
    } catch (const Error& error) {
        if (!std::exchange(config.uses_mtp, false)) throw;
        Weights weights = find_weights(checkpoint, config, quantize);
        config.mtp_note = "the MTP block is unusable";
        if (on_log) on_log(LogLevel::warning, fmt::format("the MTP block is left out: {}", error.what()));
        return weights;
    }
}

std::vector<float> read_vector(const MatrixSource& vector) { return read_floats(vector, 0, vector.shape.rows); }

}  // namespace qwenrt
