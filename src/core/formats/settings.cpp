#include "core/formats/settings.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/ascii.h"
#include "core/base/fail.h"
#include "core/formats/text_file.h"

namespace qwenrt {
namespace {

std::optional<double> as_number(const Settings::Value& value) {
    if (const auto* whole = std::get_if<std::int64_t>(&value)) return static_cast<double>(*whole);
    if (const auto* real = std::get_if<double>(&value)) return *real;
    return std::nullopt;
}

std::string describe(const Settings::Value* value) {
    if (value == nullptr) return "missing";
    if (const auto* flag = std::get_if<bool>(value)) return *flag ? "true" : "false";
    if (const auto* text = std::get_if<std::string>(value)) return excerpt(*text);
    if (const auto number = as_number(*value)) return fmt::format("{:.10g}", *number);
    return "a list or an object";
}

Settings::Value to_value(const nlohmann::json& json) {
    if (json.is_null()) return Settings::Null{};
    if (json.is_boolean()) return json.get<bool>();
    if (json.is_number()) return json.get<double>();
    if (json.is_string()) return json.get<std::string>();
    if (json.is_array() && std::all_of(json.begin(), json.end(), [](const auto& item) { return item.is_string(); })) {
        return json.get<std::vector<std::string>>();
    }
    if (json.is_array() &&
        std::all_of(json.begin(), json.end(), [](const auto& item) { return item.is_number_integer(); })) {
        return json.get<std::vector<std::int64_t>>();
    }
    return Settings::Compound{};
}

void add_members(Settings& settings, const nlohmann::json& object, const std::string& prefix) {
    // Every member repeats the prefix, and none that is ever read has a long one.
    constexpr std::size_t longest_prefix = 64;
    for (const auto& [name, json] : object.items()) {
        const std::string key = prefix + name;
        settings.add(key, to_value(json));
        if (json.is_object() && key.size() < longest_prefix) add_members(settings, json, key + ".");
    }
}

}  // namespace

std::string excerpt(std::string_view text) {
    constexpr std::size_t most = 100;
    return fmt::format("{:?}{}", text.substr(0, most), text.size() > most ? "..." : "");
}

Settings Settings::from_json_file(const std::filesystem::path& path) {
    const JsonTree json = read_json_file(path);
    if (!json.is_object()) fail(ErrorCode::bad_file, "{} must hold a JSON object", path.string());
    Settings settings(path.string());
    add_members(settings, json, "");
    return settings;
}

bool Settings::add(std::string key, Value value) { return values_.emplace(std::move(key), std::move(value)).second; }

void Settings::hoist(std::string_view prefix, std::initializer_list<std::string_view> kept) {
    for (const std::string& key : keys_after(prefix)) {
        if (!has(key) || std::ranges::count(kept, key) == 0) values_[key] = values_.at(std::string(prefix) + key);
    }
}

const Settings::Value* Settings::find(std::string_view key) const {
    const auto entry = values_.find(key);
    return entry == values_.end() || std::holds_alternative<Null>(entry->second) ? nullptr : &entry->second;
}

template <class T>
const T* Settings::get(std::string_view key, std::string_view expected) const {
    const Value* value = find(key);
    if (value != nullptr && !std::holds_alternative<T>(*value)) {
        reject(ErrorCode::bad_file, key, fmt::format("it must be {}", expected));
    }
    return std::get_if<T>(value);
}

template <class T>
T Settings::require(std::string_view key, std::optional<T> value) const {
    if (!value) reject(ErrorCode::bad_file, key, "the model cannot run without it");
    return *std::move(value);
}

bool Settings::departs_from(const NeutralSetting& neutral) const {
    const Value* value = find(neutral.key);
    const auto departs = [&]<class T>(const T& held) {
        if constexpr (std::is_arithmetic_v<T>) {
            return static_cast<double>(held) != neutral.value;
        } else if constexpr (requires { held.empty(); }) {
            return !held.empty();
        } else {
            return true;
        }
    };
    return value != nullptr && std::visit(departs, *value);
}

std::vector<std::string> Settings::keys_after(std::string_view prefix) const {
    std::vector<std::string> keys;
    for (const auto& [key, value] : values_) {
        if (key.starts_with(prefix) && !std::holds_alternative<Null>(value)) keys.push_back(key.substr(prefix.size()));
    }
    return keys;
}

std::optional<bool> Settings::flag(std::string_view key) const {
    const auto* value = get<bool>(key, "true or false");
    return value != nullptr ? std::optional(*value) : std::nullopt;
}

std::optional<int> Settings::integer(std::string_view key, int least, int most) const {
    const Value* value = find(key);
    if (value == nullptr) return std::nullopt;
    const auto number = as_number(*value);
    if (!number || *number != std::trunc(*number) || *number < least || *number > most) {
        reject(ErrorCode::bad_file, key, fmt::format("it must be a whole number from {} to {}", least, most));
    }
    return static_cast<int>(*number);
}

int Settings::required_integer(std::string_view key, int least, int most) const {
    return require(key, integer(key, least, most));
}

std::optional<double> Settings::number(std::string_view key, double least, double most) const {
    const Value* value = find(key);
    if (value == nullptr) return std::nullopt;
    const auto number = as_number(*value);
    if (!number || std::isnan(*number) || *number < least || *number > most) {
        reject(ErrorCode::bad_file, key, fmt::format("it must be a number from {:g} to {:g}", least, most));
    }
    return number;
}

double Settings::required_number(std::string_view key, double least, double most) const {
    return require(key, number(key, least, most));
}

std::optional<std::string> Settings::text(std::string_view key) const {
    const auto* value = get<std::string>(key, "a string");
    return value != nullptr ? std::optional(*value) : std::nullopt;
}

std::optional<std::string> Settings::word(std::string_view key) const {
    const auto value = text(key);
    return value ? std::optional(ascii_lower(*value)) : std::nullopt;
}

std::string Settings::required_word(std::string_view key) const { return require(key, word(key)); }

const std::vector<std::string>& Settings::texts(std::string_view key) const {
    static const std::vector<std::string> none;
    const auto* value = get<std::vector<std::string>>(key, "a list of strings");
    return value != nullptr ? *value : none;
}

std::vector<std::string> Settings::text_or_texts(std::string_view key) const {
    const auto* one = std::get_if<std::string>(find(key));
    return one != nullptr ? std::vector{*one} : texts(key);
}

std::vector<std::string> Settings::take_texts(std::string_view key) {
    if (texts(key).empty()) return {};
    return std::get<std::vector<std::string>>(std::move(values_.extract(values_.find(key)).mapped()));
}

std::vector<int> Settings::integers(std::string_view key) const {
    const auto* values = get<std::vector<std::int64_t>>(key, "a list of integers");
    if (values == nullptr) return {};
    if (!std::ranges::all_of(*values, [](std::int64_t value) { return std::in_range<int>(value); })) {
        reject(ErrorCode::bad_file, key, "its items must fit in 32 bits");
    }
    return {values->begin(), values->end()};
}

std::vector<float> Settings::floats(std::string_view key) const {
    const auto* values = get<std::vector<float>>(key, "a list of floats");
    return values != nullptr ? *values : std::vector<float>();
}

void Settings::check_compound(std::string_view key) const { get<Compound>(key, "an object"); }

void Settings::reject(ErrorCode code, std::string_view key, std::string_view objection) const {
    fail(code, "{}: {} is {}, but {}", source_, excerpt(key), describe(find(key)), objection);
}

}  // namespace qwenrt
