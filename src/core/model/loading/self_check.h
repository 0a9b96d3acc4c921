// The start-up check of a GPU. Tests cannot show a fault of the user's driver, compiler or hardware; this can.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "core/backend/backend.h"

namespace qwenrt {

using BackendMaker = std::function<std::unique_ptr<Backend>(const DeviceShape&, const Rope&)>;

// Runs each operation on both backends, for both kinds of row, on a small input with the model's weight types, head
// sizes, heads in a group, gates, QK-norm and cache types; and again with the weights, cache and states of `trusted`,
// if the model borrows. Throws device, naming the operation, where they disagree.
void self_check(const BackendMaker& tested, const BackendMaker& trusted, const DeviceShape& model,
                std::span<const TensorType> types);

}  // namespace qwenrt
