#include "core/model/weights/recipe.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/model/weights/importance.h"

namespace qwenrt {
namespace {

struct Recipe {
    Quantize name;
    int file_type;
    TensorType usual;
    TensorType sensitive;  // the values and the down projection, in half of the layers
    TensorType head;
};

constexpr std::array<Recipe, 5> recipes{{
    {Quantize::q8_0, 7, TensorType::q8_0, TensorType::q8_0, TensorType::q8_0},
    {Quantize::q6_k, 18, TensorType::q6_k, TensorType::q6_k, TensorType::q6_k},
    {Quantize::q5_k_m, 17, TensorType::q5_k, TensorType::q6_k, TensorType::q6_k},
    {Quantize::q4_k_m, 15, TensorType::q4_k, TensorType::q6_k, TensorType::q6_k},
    {Quantize::q4_0, 2, TensorType::q4_0, TensorType::q4_0, TensorType::q6_k},
}};

const Recipe& find_recipe(Quantize name) {
    const auto* found = std::ranges::find(recipes, name, &Recipe::name);
    if (found == recipes.end()) {
        fail(ErrorCode::invalid_argument, "the type to quantize to must be q8_0, q6_k, q5_k_m, q4_k_m or q4_0");
    }
    return *found;
}

// The first and last eighth, and every third layer between them.
bool is_sensitive(int layer, int layers) {
    return layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
}

// Rows that are not whole blocks of 256 take blocks of 32 with more bits.
TensorType fitting(TensorType type, int columns) {
    if (columns % traits(type).block == 0) return type;
    return type == TensorType::q4_k ? TensorType::q5_0 : type == TensorType::q5_k ? TensorType::q5_1 : TensorType::q8_0;
}

TensorType type_for(Role role, const Recipe& recipe, bool in_sensitive_layer) {
    if (role == Role::head) return recipe.head;
    const bool is_down = role == Role::down || role == Role::expert_down || role == Role::shared_down;
    const bool has_values = role == Role::value || role == Role::delta_qkv;
    return in_sensitive_layer && (has_values || is_down) ? recipe.sensitive : recipe.usual;
}

Importance input_importance(const LinearSpec& linear) {
    const Weight& last = linear.parts.back();
    switch (last.role) {
        case Role::value:
            return estimate_importance({.norm = linear.norm->source, .reader = last.source});
        case Role::delta_b:
        case Role::delta_ba:
            return estimate_importance({.norm = linear.norm->source});
        case Role::output:
        case Role::delta_output:
        case Role::up:
        case Role::expert_up:
        case Role::shared_up:
            return estimate_importance({.reader = last.source});
        case Role::head:
            return estimate_importance({.norm = linear.norm->source, .head = last.source});
        default:
            return {};
    }
}

}  // namespace

void apply_recipe(Quantize name, const Config& config, std::vector<BlockSpec>& blocks) {
    if (name == Quantize::none) return;
    const Recipe& recipe = find_recipe(name);
    for (BlockSpec& block : blocks) {
        for (LinearSpec* linear : block.linears()) {
            const Importance importance = input_importance(*linear);
            for (auto& [role, source, bias] : linear->parts) {
                if (traits(source.shape.type).has_integers() || is_router(role)) continue;
                const TensorType type = type_for(role, recipe, is_sensitive(block.layer, config.shape.mixers()));
                // The encoder reads its own blocks' columns, which may be less than a block of FP8.
                if (source.shape.type == TensorType::fp8) source = as_float32(source);
                source = encoded(source, fitting(type, source.shape.columns), importance);
            }
        }
    }
    if (config.tied_head) blocks.front().linears()[0]->parts[0].source = blocks.back().linears()[0]->parts[0].source;
}

int gguf_file_type(Quantize recipe) { return find_recipe(recipe).file_type; }

}  // namespace qwenrt
