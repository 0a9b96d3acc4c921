// Anthropic's Messages API.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "server/api.h"

namespace qwenrt::tools::anthropic {

extern const Endpoint messages;

// What the reader tells the writer.
struct Format {
    std::string model_name;
    std::optional<int> max_tokens;
};

std::unique_ptr<Writer> make_writer(Format format);
std::string error_event(const ApiError& error);

}  // namespace qwenrt::tools::anthropic
