// The CPU backend, as the factory sees it.
#pragma once

#include <memory>
#include <string_view>

#include "core/backend/backend.h"
#include "qwenrt/device.h"

namespace qwenrt::cpu {

// Whether this machine can run the tier.
bool supports(Isa isa);
Isa best_isa();
// The best tier for `automatic`. Throws device for one that this machine lacks.
Isa usable_isa(Isa wanted);
std::string_view isa_name(Isa isa);

// `threads` pack the weights. Throws `device` for a tier that the machine lacks.
std::unique_ptr<Backend> make_backend(const DeviceShape& shape, const Rope& rope, Isa isa, int threads);

Footprint footprint();

}  // namespace qwenrt::cpu
