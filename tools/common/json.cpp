#include "common/json.h"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

namespace qwenrt::tools {

using nlohmann::ordered_json;

Json::Json(std::string_view text)
    : text_(ordered_json(text).dump(-1, ' ', false, ordered_json::error_handler_t::replace)) {}

// The float's shortest digits: 0.7, where its double would print 0.699999988079071.
Json::Json(float value) : text_(std::isfinite(value) ? fmt::format("{}", value) : "null") {}

Json::Json(double value) : text_(ordered_json(value).dump()) {}

Json Json::null() {
    Json result;
    result.text_ = "null";
    return result;
}

Json Json::object(const Fields& fields) {
    Json result;
    result.text_ += '{';
    for (const auto& [name, value] : fields) result.append(Json(name).text_ + ": " + value.text_);
    result.text_ += '}';
    return result;
}

std::string Json::plain_text() const {
    return text_.starts_with('"') ? ordered_json::parse(text_).get<std::string>() : text_;
}

void Json::append(std::string_view item) {
    if (text_.size() > 1) text_ += ", ";
    text_ += item;
}

}  // namespace qwenrt::tools
