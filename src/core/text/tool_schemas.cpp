#include "core/text/tool_schemas.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "core/text/whitespace.h"
#include "tokenizer/jinja/json_value.h"

namespace qwenrt {
namespace {

using jinja::Value;

constexpr std::string_view number_starts = "-0123456789";
constexpr auto starts_of_types = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"string", "\""},
    {"integer", number_starts},
    {"number", number_starts},
    {"boolean", "tf"},
    {"null", "n"},
    {"array", "["},
    {"object", "{"},
});

const Value* field_of(const Value* object, std::string_view key) {
    return object != nullptr && object->dict() != nullptr ? object->dict()->find(key) : nullptr;
}

std::string_view bytes_of(const Value* text) { return text != nullptr && text->text() ? text->text()->bytes() : ""; }

// A list's items, or else the value itself.
std::span<const Value> each_of(const Value* value) {
    if (value == nullptr) return {};
    return value->list() != nullptr ? std::span(value->list()->items) : std::span(value, 1);
}

std::string_view type_of(const Value& value) {
    if (value.text() != nullptr) return "string";
    if (value.is<bool>()) return "boolean";
    if (value.is<jinja::None>()) return "null";
    return value.list() != nullptr ? "array" : value.dict() != nullptr ? "object" : "number";
}

// Finds the types that one parameter's schema allows.
class TypeSearch {
public:
    explicit TypeSearch(const Value* root) : root_(root) {}

    JsonTypes run(const Value& schema) {
        visit(&schema);
        if (!types_.empty()) return types_;
        for (const auto& [type, starts] : starts_of_types) types_.add(type);
        return types_;
    }

private:
    // References can form cycles, and let every parameter share one large schema.
    bool takes_step() { return steps_left_-- > 0; }

    void visit(const Value* schema) {
        if (schema == nullptr) return;
        const auto for_each = [&](std::string_view key, const auto& use) {
            for (const Value& item : each_of(field_of(schema, key))) {
                if (!takes_step()) return;
                use(item);
            }
        };
        for_each("type", [&](const Value& type) { types_.add(bytes_of(&type)); });
        for_each("$ref", [&](const Value& pointer) { visit(resolve(bytes_of(&pointer))); });
        for (const char* key : {"anyOf", "oneOf", "allOf"}) for_each(key, [&](const Value& part) { visit(&part); });
        for_each("enum", [&](const Value& choice) { types_.add(type_of(choice)); });
        if (const Value* constant = field_of(schema, "const")) types_.add(type_of(*constant));
    }

    [[nodiscard]] const Value* resolve(std::string_view pointer) const {
        constexpr std::size_t max_pointer_bytes = 256;
        if (!pointer.starts_with('#') || pointer.size() > max_pointer_bytes) return nullptr;
        const Value* target = root_;
        for (std::size_t slash = pointer.find('/'); slash != std::string_view::npos;) {
            pointer.remove_prefix(slash + 1);
            slash = pointer.find('/');
            target = field_of(target, pointer.substr(0, slash));
        }
        return target;
    }

    const Value* root_;
    JsonTypes types_;
    int steps_left_ = 64;
};

}  // namespace

void JsonTypes::add(std::string_view type) {
    for (const auto& [name, starts] : starts_of_types) {
        if (name == type && !is_one_of(starts.front(), first_bytes_)) first_bytes_ += starts;
    }
}

bool JsonTypes::allows_unquoted(std::string_view json) const {
    return !json.empty() && json.front() != '"' && is_one_of(json.front(), first_bytes_);
}

ToolSchemas::ToolSchemas(const std::vector<std::string>& tools) {
    for (std::size_t index = 0; index < tools.size(); ++index) {
        const Value tool = jinja::parse_json_object(tools[index], fmt::format("tool {}", index + 1));
        const Value* function = field_of(&tool, "function");
        if (function == nullptr) function = &tool;
        auto& parameters = tools_[std::string(bytes_of(field_of(function, "name")))];
        const Value* root = field_of(function, "parameters");
        const Value* properties = field_of(root, "properties");
        if (properties == nullptr || properties->dict() == nullptr) continue;
        for (const auto& [key, schema] : properties->dict()->entries()) {
            parameters[std::string(bytes_of(&key))] = TypeSearch(root).run(schema);
        }
    }
}

JsonTypes ToolSchemas::types(const std::string& tool, const std::string& parameter) const {
    const auto parameters = tools_.find(tool);
    if (parameters == tools_.end()) return {};
    const auto found = parameters->second.find(parameter);
    return found != parameters->second.end() ? found->second : JsonTypes();
}

}  // namespace qwenrt
