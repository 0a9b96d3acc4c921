#include "core/model/weights/weights.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <set>
#include <utility>

#include "core/base/fail.h"
#include "core/formats/fp8_weights.h"
#include "core/model/weights/hybrid_tensors.h"
#include "core/model/weights/recipe.h"
#include "core/model/weights/stacking.h"
#include "core/model/weights/tensor_table.h"
#include "core/tensor/quant_blocks.h"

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

// `lengths` are as weight_shape() gives them.
MatrixSource stored_source(const StoredTensor& tensor, const std::vector<std::uint64_t>& lengths) {
    const int experts = lengths.size() == 3 ? static_cast<int>(lengths[0]) : 0;
    const MatrixShape shape{*tensor.type, static_cast<int>(experts > 0 ? experts * lengths[1] : lengths[0]),
                            lengths.size() > 1 ? static_cast<int>(lengths.back()) : 1};
    return {tensor.name,
            shape,
            [file = tensor.file, offset = tensor.offset, row_bytes = shape.row_bytes()](int first_row, int count,
                                                                                        std::byte* out) {
                file->read(offset + first_row * row_bytes, {out, count * row_bytes});
            },
            {},
            experts};
}

// Within each head, stored rows 2i and 2i + 1 become rows i and i + head_size / 2.
MatrixSource unpaired(const MatrixSource& source, int head_size) {
    const auto read_rows = [source, head_size](int first_row, int count, std::byte* out) {
        const int half = head_size / 2;
        const std::size_t row_bytes = source.shape.row_bytes();
        std::vector<std::byte> stored(2 * row_bytes * std::min(count, half));
        for (int row = first_row; row < first_row + count;) {
            const int run = std::min(half - row % half, first_row + count - row);
            source.read_rows(row - row % head_size + row % half * 2 + row % head_size / half, 2 * run - 1,
                             stored.data());
            for (int i = 0; i < run; ++i, ++row, out += row_bytes)
                std::memcpy(out, &stored[2 * row_bytes * i], row_bytes);
        }
    };
    return {source.name, source.shape, read_rows};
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
        Weights weights{list_blocks(config_, std::bind_front(&Finder::find, this))};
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

    Weight find(Role role, int index, bool has_bias) {
        if (index == config_.shape.mixers() && format_ != Format::gguf) index = folder_mtp_layer;
        // A tied pair may be saved under either name.
        const bool is_named_head = role == Role::embedding && config_.tied_head &&
                                   checkpoint_.tensors.contains(weight_name(format_, Role::head));
        Weight found{role, weight(is_named_head ? Role::head : role, index)};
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

std::vector<float> read_vector(const MatrixSource& vector) {
    std::vector<std::byte> stored(vector.shape.bytes());
    vector.read_rows(0, vector.shape.rows, stored.data());
    std::vector<float> values(std::size_t{1} * vector.shape.rows * vector.shape.columns);
    decode_values(vector.shape.type, stored.data(), values);
    return values;
}

}  // namespace qwenrt
