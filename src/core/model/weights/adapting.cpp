#include "core/model/weights/adapting.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/model/weights/hybrid_tensors.h"
#include "core/model/weights/reordering.h"
#include "core/model/weights/stacking.h"

namespace qwenrt {

class AdapterMerger::Target {
public:
    Target(AdapterMerger& merger, const Adapter& adapter, Role role, int layer)
        : config_(merger.config_), used_(merger.used_), adapter_(adapter), role_(role), layer_(layer) {
        const bool is_in_qkvz = role == Role::delta_qkv || role == Role::delta_z;
        const bool is_in_gate_up = role == Role::expert_gate || role == Role::expert_up;
        const Role fused = is_in_qkvz ? Role::delta_qkvz : is_in_gate_up ? Role::expert_gate_up : role;
        stored_role_ = module(stem(fused)) != nullptr ? fused : role;
        shape_ = weight_shape(stored_role_, config_.shape);
    }

    std::optional<MatrixSource> replacement() {
        const StoredTensor* tensor = replacing(role_);
        if (tensor == nullptr || shape_.size() > 2 || stored_role_ != role_) return std::nullopt;
        const MatrixSource source = take(*tensor, shape_);
        if (config_.architecture->is_hybrid() && !is_gguf())
            return in_gguf_form(role_, source, config_.shape.delta_net);
        return in_order(source);
    }

    std::optional<MatrixSource> bias_replacement() {
        const auto found = adapter_.replacements.find(bias_name(adapter_.format(), role_, layer_));
        if (found == adapter_.replacements.end()) return std::nullopt;
        return in_order(take(found->second.tensor, {shape_.front()}));
    }

    std::optional<LowRankUpdate> update() {
        const LoraModule* lora = module(stem(stored_role_));
        if (lora == nullptr || shape_.size() != 2) return std::nullopt;
        if (role_ == Role::embedding) return embedding_update(*lora);
        LowRankUpdate update = matrix_update(*lora, shape_[0], shape_[1]);
        if (role_ == Role::delta_output) {
            update.a = in_order(as_float32(update.a));
        } else {
            update.b = in_order(update.b);
            if (update.magnitude) update.magnitude = in_order(*update.magnitude);
        }
        return update;
    }

    // B's bias, as a product of rank 1.
    std::optional<LowRankUpdate> bias_update() {
        const LoraModule* lora = module(stem(stored_role_));
        if (lora == nullptr || !lora->bias) return std::nullopt;
        return LowRankUpdate{float32_matrix({1}), in_order(take(*lora->bias, {shape_.front()})), lora->scale};
    }

    std::optional<LowRankUpdate> expert_update(int expert) {
        if (const LoraModule* own = module(expert_stem(role_, layer_, expert))) {
            const std::vector<std::uint64_t> shape = weight_shape(role_, config_.shape);
            return matrix_update(*own, shape[1], shape[2]);
        }
        const LoraModule* lora = module(stem(stored_role_));
        if (lora == nullptr) return std::nullopt;
        LowRankUpdate update = stacked_update(*lora, expert);
        if (const int half = update.b.shape.rows / 2; stored_role_ != role_)
            update.b = row_range(update.b, role_ == Role::expert_gate ? 0 : half, half);
        return update;
    }

private:
    [[nodiscard]] bool is_gguf() const { return adapter_.format() == Format::gguf; }
    [[nodiscard]] std::string stem(Role role) const { return name_stem(adapter_.format(), role, layer_); }

    [[nodiscard]] const LoraModule* module(const std::string& name) const {
        const auto found = adapter_.modules.find(name);
        return found == adapter_.modules.end() ? nullptr : &found->second;
    }

    [[nodiscard]] const StoredTensor* replacing(Role role) const {
        const auto& all = adapter_.replacements;
        if (const auto own = all.find(weight_name(adapter_.format(), role, layer_)); own != all.end())
            return &own->second.tensor;
        if (!config_.unties_head || (role != Role::embedding && role != Role::head)) return nullptr;
        const auto twin = all.find(weight_name(adapter_.format(), role == Role::head ? Role::embedding : Role::head));
        return twin != all.end() && twin->second.is_shared ? &twin->second.tensor : nullptr;
    }

    MatrixSource take(const StoredTensor& tensor, const std::vector<std::uint64_t>& shape) {
        require_shape(tensor, shape);
        if (shape.size() == 1 && traits(*tensor.type).quantized()) reject_tensor(tensor, "is a quantized vector");
        used_.insert(&tensor);
        return stored_source(tensor, shape);
    }

    // Moves rows, or the columns of delta_output, from the adapter's order to the blocks'.
    [[nodiscard]] MatrixSource in_order(const MatrixSource& source) const {
        const Architecture& architecture = *config_.architecture;
        const DeltaNetShape& delta_net = config_.shape.delta_net;
        if (stored_role_ != role_) return part_of_qkvz(role_, source, delta_net);
        if (is_gguf() && architecture.gguf_pairs_rows && (role_ == Role::query || role_ == Role::key))
            return unpaired(source, config_.shape.head_size);
        return with_model_heads(role_, source, delta_net, is_gguf() && architecture.hybrid == Hybrid::qwen35);
    }

    LowRankUpdate matrix_update(const LoraModule& lora, std::uint64_t rows, std::uint64_t columns) {
        const std::uint64_t rank = lora.rank;
        LowRankUpdate update{take(*lora.a, {rank, columns}), take(*lora.b, {rows, rank}), lora.scale};
        if (lora.magnitude) update.magnitude = take(*lora.magnitude, {rows});
        return update;
    }

    // Here the token chooses from A, so the two change places.
    LowRankUpdate embedding_update(const LoraModule& lora) {
        if (lora.magnitude) {
            fail(ErrorCode::unsupported, "{}: tensor {} is DoRA's, which qwenrt lacks for the embedding",
                 lora.magnitude->file->name(), excerpt(lora.magnitude->name));
        }
        const std::uint64_t rank = lora.rank, tokens = shape_[0];
        return {transposed(take(*lora.b, {shape_[1], rank})),
                is_gguf() ? take(*lora.a, {tokens, rank}) : transposed(take(*lora.a, {rank, tokens})), lora.scale};
    }

    // GGUF stacks both factors. PEFT stacks A, and interleaves the experts' columns of B.
    LowRankUpdate stacked_update(const LoraModule& lora, int expert) {
        const std::uint64_t rank = lora.rank, experts = shape_[0], rows = shape_[1], columns = shape_[2];
        const MatrixSource a =
            is_gguf() ? take(*lora.a, {experts, rank, columns}) : take(*lora.a, {experts * rank, columns});
        const auto height = static_cast<int>(rows);
        return {row_range(a, expert * lora.rank, lora.rank),
                is_gguf() ? row_range(take(*lora.b, {experts, rows, rank}), expert * height, height)
                          : every_nth_column(take(*lora.b, {rows, rank * experts}), expert, static_cast<int>(experts)),
                lora.scale};
    }

    const Config& config_;
    std::set<const StoredTensor*>& used_;
    const Adapter& adapter_;
    Role role_;
    int layer_;
    Role stored_role_;                  // that of the adapter's module, which may hold more than this weight
    std::vector<std::uint64_t> shape_;  // likewise
};

namespace {

// What `ask` finds in each of the targets that has it.
template <class Targets, class Ask>
auto gather(Targets&& targets, Ask ask) {
    std::vector<typename decltype(std::invoke(ask, targets.front()))::value_type> found;
    for (auto& target : targets) {
        if (auto one = std::invoke(ask, target)) found.push_back(*std::move(one));
    }
    return found;
}

// As in PEFT, all updates add to the last replacement.
void change(MatrixSource& source, const std::vector<MatrixSource>& replacements, std::vector<LowRankUpdate> updates) {
    if (replacements.empty() && updates.empty()) return;
    source = merged(replacements.empty() ? source : replacements.back(), std::move(updates), merged_type(source.shape));
}

}  // namespace

Weight AdapterMerger::adapt(Weight weight, int layer) {
    if (config_.adapters.empty() || layer == config_.shape.mixers()) return weight;  // MTP's layer only drafts
    std::vector<Target> targets;
    targets.reserve(config_.adapters.size());
    for (const auto& adapter : config_.adapters) targets.emplace_back(*this, *adapter, weight.role, layer);
    if (weight.source.experts > 0) return {weight.role, adapt_experts(weight.source, targets)};
    change(weight.source, gather(targets, &Target::replacement), gather(targets, &Target::update));
    if (weight.bias)
        change(*weight.bias, gather(targets, &Target::bias_replacement), gather(targets, &Target::bias_update));
    return weight;
}

// A layer's experts have one type, so all are converted if any changes.
MatrixSource AdapterMerger::adapt_experts(const MatrixSource& stack, std::span<Target> targets) {
    const int rows = stack.shape.rows / stack.experts;
    std::vector<MatrixSource> experts;
    bool changes = false;
    for (int expert = 0; expert < stack.experts; ++expert) {
        auto updates = gather(targets, [&](Target& target) { return target.expert_update(expert); });
        changes = changes || !updates.empty();
        experts.push_back(merged(row_range(stack, expert * rows, rows), std::move(updates), merged_type(stack.shape)));
    }
    return changes ? stacked(stack.name, std::move(experts)) : stack;
}

void AdapterMerger::reject_unused() const {
    const auto check = [&](const std::string& name, const StoredTensor& tensor) {
        if (used_.contains(&tensor)) return;
        if (config_.architecture->is_hybrid() && is_beside_the_model(name, config_)) return;
        fail(ErrorCode::unsupported,
             "{}: tensor {} matches no weight that can be adapted in this {} model; check that the adapter was trained "
             "on it",
             tensor.file->name(), excerpt(tensor.name), config_.architecture->name);
    };
    for (const auto& adapter : config_.adapters) {
        for (const auto& [stem, lora] : adapter->modules) {
            for (const auto* part : {&lora.a, &lora.b, &lora.bias, &lora.magnitude}) {
                if (*part) check(stem, **part);
            }
        }
        for (const auto& [name, replacement] : adapter->replacements) check(name, replacement.tensor);
    }
}

}  // namespace qwenrt
