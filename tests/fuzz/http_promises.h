// What the server promises for any bytes. This reads HTTP by itself, with none of the server's code.
#pragma once

#include <string_view>

namespace qwenrt::fuzz {

inline constexpr std::string_view api_key = "sesame";

// Takes both directions of a connection. Aborts for a broken promise, and throws Error for a refused request.
void check_responses(std::string_view requests, std::string_view responses);

}  // namespace qwenrt::fuzz
