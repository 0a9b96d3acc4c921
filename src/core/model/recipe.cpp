#include "core/model/recipe.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/model/importance.h"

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

void convert(LinearTensors& linear, std::initializer_list<TensorType> types, const Importance& importance = {}) {
    const TensorType* type = types.begin();
    for (MatrixSource& part : linear.parts) {
        const TensorType wanted = fitting(*type++, part.shape.columns);
        if (!traits(part.shape.type).quantized()) part = encoded(part, wanted, importance);
    }
}

}  // namespace

void apply_recipe(Quantize recipe, bool tied_head, Weights& weights) {
    if (recipe == Quantize::none) return;
    const Recipe& types = find_recipe(recipe);
    const int layers = static_cast<int>(weights.layers.size());
    for (int index = 0; index < layers; ++index) {
        LayerTensors& layer = weights.layers[index];
        const TensorType sensitive = is_sensitive(index, layers) ? types.sensitive : types.usual;
        convert(layer.qkv, {types.usual, types.usual, sensitive},
                guess_importance({.norm = layer.qkv.norm, .reader = layer.qkv.parts.back()}));
        convert(layer.output, {types.usual}, guess_importance({.reader = layer.output.parts.back()}));
        convert(layer.gate_up, {types.usual, types.usual}, guess_importance({.reader = layer.gate_up.parts.back()}));
        convert(layer.down, {sensitive});
    }
    convert(weights.head, {types.head},
            guess_importance({.norm = weights.head.norm, .head = weights.head.parts.front()}));
    if (tied_head) weights.embedding.parts = weights.head.parts;
    convert(weights.embedding, {types.usual});
}

int gguf_file_type(Quantize recipe) { return find_recipe(recipe).file_type; }

}  // namespace qwenrt
