#include "common/parameters.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/base/json_limits.h"

namespace qwenrt::tools {

Parameter Parameter::parse(std::string_view text) {
    if (const auto limit = exceeded_json_limit(text, {.values = 300'000, .keys = 1024})) {
        throw ParameterError("json_too_complex", "the JSON exceeds the limit of " + *limit);
    }
    try {
        return {std::make_shared<const Json>(Json::parse(text)), ""};
    } catch (const Json::exception& error) {
        throw ParameterError("invalid_json", fmt::format("the input is not JSON: {}", json_fault(error)));
    }
}

std::optional<Parameter> Parameter::find(const std::string& name) {
    if (!value_->is_object()) reject("an object");
    asked_.insert(name);
    const auto field = value_->find(name);
    if (field == value_->end() || field->is_null()) return std::nullopt;
    return Parameter({value_, &*field}, path_to(name));
}

Parameter Parameter::at(const std::string& name) {
    if (std::optional<Parameter> field = find(name)) return std::move(*field);
    throw ParameterError("missing_required_parameter", fmt::format("'{}' is required", path_to(name)), path_to(name));
}

void Parameter::allow_only(const std::string& name, std::string_view neutral) {
    const std::optional<Parameter> field = find(name);
    if (!field || *field->value_ == Json::parse(neutral)) return;
    field->unsupported(fmt::format("leave it out, or send {}", neutral));
}

void Parameter::refuse_others(std::initializer_list<std::string_view> harmless) const {
    for (const auto& [name, field] : value_->items()) {
        if (field.is_null() || asked_.contains(name) || std::ranges::count(harmless, name) > 0) continue;
        Parameter({value_, &field}, path_to(name)).unsupported("leave it out");
    }
}

bool Parameter::is_text() const { return value_->is_string(); }
bool Parameter::is_list() const { return value_->is_array(); }
bool Parameter::is_integer() const { return value_->is_number_integer(); }

const std::string& Parameter::text() const {
    if (!is_text()) reject("a string");
    return value_->get_ref<const std::string&>();
}

bool Parameter::flag() const {
    if (!value_->is_boolean()) reject("true or false");
    return value_->get<bool>();
}

// Some languages write every number with a point.
int Parameter::integer(int least, int most) const {
    const double value = value_->is_number() ? value_->get<double>() : 0.5;
    if (value != std::floor(value) || value < least || value > most) {
        reject(fmt::format("a whole number from {} to {}", least, most));
    }
    return static_cast<int>(value);
}

std::uint64_t Parameter::bits() const {
    if (!is_integer()) reject("a whole number of at most 64 bits");
    return value_->get<std::uint64_t>();
}

float Parameter::number(float least, float most) const {
    if (!value_->is_number() || value_->get<float>() < least || value_->get<float>() > most) {
        reject(fmt::format("a number from {} to {}", least, most));
    }
    return value_->get<float>();
}

std::vector<Parameter> Parameter::items() const {
    if (!is_list()) reject("an array");
    std::vector<Parameter> items;
    for (const Json& item : *value_) items.push_back({{value_, &item}, fmt::format("{}[{}]", path_, items.size())});
    return items;
}

std::vector<std::pair<std::string, Parameter>> Parameter::fields() const {
    if (!value_->is_object()) reject("an object");
    std::vector<std::pair<std::string, Parameter>> fields;
    for (const auto& [name, field] : value_->items())
        fields.emplace_back(name, Parameter({value_, &field}, path_to(name)));
    return fields;
}

std::string Parameter::json() const { return dump(*value_); }

void Parameter::reject(std::string_view requirement) const {
    const std::string name = path_.empty() ? "the input" : "'" + path_ + "'";
    throw ParameterError("invalid_value", fmt::format("{} is {:.60}, but must be {}", name, json(), requirement),
                         path_);
}

void Parameter::unsupported(std::string_view remedy) const {
    throw ParameterError("unsupported_parameter",
                         fmt::format("'{}' of {:.60} is not supported: {}", path_, json(), remedy), path_);
}

std::string Parameter::path_to(std::string_view name) const {
    return fmt::format("{}{}{:.100}", path_, path_.empty() ? "" : ".", name);
}

}  // namespace qwenrt::tools
