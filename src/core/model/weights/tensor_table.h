// The name and shape of every tensor, in both formats.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/backend/backend.h"
#include "core/formats/checkpoint.h"

namespace qwenrt {

enum class Role {
    embedding,
    attention_norm,
    query,
    key,
    value,
    output,
    query_norm,
    key_norm,
    delta_qkv,
    delta_z,
    delta_qkvz,  // both in one tensor
    delta_a,
    delta_b,
    delta_ba,  // likewise
    convolution,
    decay_rate,
    decay_bias,
    delta_norm,
    delta_output,
    feed_forward_norm,
    hybrid_feed_forward_norm,  // GGUF has another name for it
    gate,
    up,
    down,
    router,
    expert_gate,
    expert_up,
    expert_gate_up,  // both in one tensor
    expert_down,
    shared_router,
    shared_gate,
    shared_up,
    shared_down,
    final_norm,
    head,
    rope_divisors,
    mtp_input,
    mtp_embedding_norm,
    mtp_hidden_norm,
    mtp_final_norm,
};

// The MTP block's layer in a folder, which numbers it apart. In GGUF it follows the model's last.
inline constexpr int folder_mtp_layer = -1;

// Rounding could change a row's experts, so these run in float32.
inline bool is_router(Role role) { return role == Role::router || role == Role::shared_router; }

// What the names of a weight, its bias and its packed parts begin with.
std::string name_stem(Format format, Role role, int layer);
std::string weight_name(Format format, Role role, int layer = 0);
// The name in `checkpoint`, where architectures differ in it.
std::string weight_name(const Checkpoint& checkpoint, Role role, int layer = 0);
std::string bias_name(Format format, Role role, int layer);

// In a folder that has a tensor for each expert. One that stacks them calls the tensor by name_stem().
std::string expert_stem(Role role, int layer, int index);

// [length], [rows, columns] or [experts, rows, columns]. A bias is as long as its matrix has rows.
std::vector<std::uint64_t> weight_shape(Role role, const DeviceShape& shape);

}  // namespace qwenrt
