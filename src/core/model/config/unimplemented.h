// Settings that would change the arithmetic in ways that qwenrt lacks. Each function throws unsupported, naming one.
#pragma once

#include "core/model/config/config.h"

namespace qwenrt {

// Throws if `key` is there with another value.
void require_number(const Settings& settings, const std::string& key, double implemented);
void require_flag(const Settings& settings, const std::string& key, bool implemented);

void reject_unimplemented_json(const Settings& settings, const Architecture& architecture);

// `config` has its shape. It gains a warning for each key under `prefix` whose meaning is unknown.
void check_gguf_keys(const Settings& settings, const std::string& prefix, Config& config);

}  // namespace qwenrt
