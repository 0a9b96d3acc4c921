// What stands between untrusted JSON and the parser, which takes many times the text's size in memory.
#pragma once

#include <cstddef>
#include <exception>
#include <string_view>

#include "qwenrt/error.h"

namespace qwenrt {

inline constexpr std::size_t max_json_bytes = 16 << 20;  // of a text that becomes one tree
// In one tree. A tokenizer with 65,536 added tokens has 530,000.
inline constexpr std::size_t max_json_values = 750'000;
// In a file that lists neither tokens nor tensors.
inline constexpr std::size_t max_setting_values = 100'000;

// One pass that builds nothing, and leaves the faults of syntax to the parser. Throws `code`, naming `source`.
void check_json_limits(std::string_view json, std::string_view source, ErrorCode code,
                       std::size_t most_values = max_json_values);

// Throws the parser's `error` as `code`.
[[noreturn]] void reject_json(const std::exception& error, std::string_view source, ErrorCode code);

}  // namespace qwenrt
