#include "common/json.h"

#include <fmt/core.h>

#include <cmath>

namespace qwenrt::tools {

void FloatSerializer::to_json(Json& json, float value) {
    json = std::isfinite(value) ? Json::parse(fmt::format("{}", value)) : Json();
}

std::string dump(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string plain_text(const Json& json) {
    return json.is_string() ? Json::parse(dump(json)).get<std::string>() : dump(json);
}

}  // namespace qwenrt::tools
