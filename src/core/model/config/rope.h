// Rotary position embedding, and the ways in which models stretch it.
#pragma once

#include <span>

#include "core/backend/backend.h"
#include "core/formats/settings.h"
#include "core/model/config/architecture.h"
#include "qwenrt/model.h"

namespace qwenrt {

enum class Stretch { none, linear, yarn, llama3 };

struct RopeConfig {
    double base = 10000;
    Stretch scaling = Stretch::none;
    double factor = 1;
    int original_context = 0;
    // A pair that turns more often than the first over the original context keeps its frequency.
    // One that turns less often than the second is slowed by the whole factor.
    double fast_turns = 32;
    double slow_turns = 1;
    bool round_ramp = true;  // YaRN's ramp begins and ends at whole pairs
    double magnitude = 1;
};

// `context` is the model's own, which serves where no original context is stated.
RopeConfig read_json_rope(const Settings& settings, const Architecture& architecture, int context, int head_size,
                          std::vector<std::string>& warnings);
RopeConfig read_gguf_rope(const Settings& settings, const std::string& prefix, int context);

// `context` is the one before any scaling. Throws invalid_argument for an option that is out of range or would have no
// effect.
RopeConfig with_options(RopeConfig rope, const RopeOptions& options, int context);

// How GGUF states what it has no keys for: a magnitude other than YaRN's own, as attn_factor, and llama3 scaling, as
// the tensor rope_freqs.
float extra_magnitude(const RopeConfig& yarn);
std::vector<float> llama3_divisors(const RopeConfig& llama3, int head_size);

// `divisors` is empty, or GGUF's rope_freqs [head_size / 2].
Rope make_rope(const RopeConfig& config, int head_size, std::span<const float> divisors = {});

}  // namespace qwenrt
