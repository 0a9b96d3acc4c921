// OpenAI's Responses API, without state.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "server/api.h"

namespace qwenrt::tools::responses {

extern const Endpoint create;

struct NamespacedTool {
    std::string space;
    std::string name;
};

// What the reader tells the writer.
struct Format {
    std::string settings;                              // the JSON object of what a response repeats of its request
    std::map<std::string, NamespacedTool> namespaced;  // by the name that the model sees
};

std::unique_ptr<Writer> make_writer(Format format);
std::string error_event(const ApiError& error);

}  // namespace qwenrt::tools::responses
