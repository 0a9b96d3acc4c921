// What one subschema, or one alternative, says by itself.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "core/text/grammar/schema.h"
#include "core/text/grammar/time_limit.h"
#include "tokenizer/jinja/printing.h"

namespace qwenrt::grammar {
namespace {

constexpr auto named_types = std::to_array<std::pair<std::string_view, unsigned>>({
    {"null", Type::null},
    {"boolean", Type::boolean},
    {"integer", Type::integer},
    {"number", Type::integer | Type::fraction},
    {"string", Type::string},
    {"array", Type::array},
    {"object", Type::object},
});

// 0 if any name is unknown.
unsigned types_named(const Json& names) {
    unsigned types = 0;
    for (const Json& name : names.list() != nullptr ? items_of(&names) : std::span(&names, 1)) {
        if (name.text() == nullptr) return 0;
        const auto* found = std::ranges::find(named_types, name.text()->bytes(), [](auto pair) { return pair.first; });
        if (found == named_types.end()) return 0;
        types |= found->second;
    }
    return types;
}

bool is_number(const Json& value) { return value.is<std::int64_t>() || value.is<double>(); }
bool is_string(const Json& value) { return value.text() != nullptr; }
bool is_list(const Json& value) { return value.list() != nullptr; }

struct KeywordGroup {
    std::string_view names;  // each between spaces
    bool (*is_well_formed)(const Json&);
    std::string_view form;
    bool tests_value = true;
};

// Subschemas are checked when they are used. Any keyword that is in no list here is an annotation.
constexpr auto keyword_groups = std::to_array<KeywordGroup>({
    {" type ", [](const Json& value) { return types_named(value) != 0; }, "one of JSON's types, or a list of them"},
    {" const items additionalItems additionalProperties propertyNames discriminator ",
     [](const Json&) { return true; }},
    {" enum prefixItems ", is_list, "a list"},
    {" pattern format ", is_string, "a string"},
    {" minimum maximum exclusiveMinimum exclusiveMaximum ", is_number, "a number of at most 64 bits"},
    {" multipleOf ", [](const Json& value) { return is_number(value) && value.number() > 0; }, "a positive number"},
    {" minLength maxLength minItems maxItems minProperties maxProperties ",
     [](const Json& value) { return type_of(value) == Type::integer && value.number() >= 0; }, "a count"},
    {" uniqueItems ", [](const Json& value) { return value.is<bool>(); }, "true or false"},
    {" properties patternProperties ", [](const Json& value) { return value.dict() != nullptr; }, "an object"},
    {" required ", [](const Json& value) { return is_list(value) && std::ranges::all_of(items_of(&value), is_string); },
     "a list of strings"},
    {" $ref ", is_string, "a string", false},
    {" allOf anyOf oneOf ", [](const Json& value) { return !items_of(&value).empty(); }, "a list of schemas", false},
});

constexpr std::string_view refused_keywords =
    " not if contains dependencies dependentRequired dependentSchemas unevaluatedItems unevaluatedProperties"
    " $dynamicRef $recursiveRef ";

}  // namespace

std::string identity_of(const Json& value) {
    check_time_limit();
    if (const auto* real = value.get<double>(); real != nullptr && type_of(value) == Type::integer) {
        return fmt::format("{:.0f}", *real + 0.0);
    }
    if (value.list() == nullptr && value.dict() == nullptr) return json_text(value);
    std::vector<std::string> parts;
    for (const auto& [key, item] : entries_of(&value)) parts.push_back(json_text(key) + identity_of(item));
    std::ranges::sort(parts);
    for (const Json& item : items_of(&value)) parts.push_back(identity_of(item));
    std::string identity(1, value.list() != nullptr ? '[' : '{');
    for (const std::string& part : parts) identity.append(part).append(",");
    return identity + ')';
}

Type type_of(const Json& value) {
    if (value.text() != nullptr) return Type::string;
    if (value.list() != nullptr) return Type::array;
    if (value.dict() != nullptr) return Type::object;
    if (value.is<jinja::None>()) return Type::null;
    if (value.is<bool>()) return Type::boolean;
    const auto* real = value.get<double>();
    return real != nullptr && *real != std::floor(*real) ? Type::fraction : Type::integer;
}

const Json* member_of(const Json* object, std::string_view key) {
    return object != nullptr && object->dict() != nullptr ? object->dict()->find(key) : nullptr;
}

std::span<const Json> items_of(const Json* list) {
    if (list == nullptr || list->list() == nullptr) return {};
    return list->list()->items;
}

std::span<const jinja::Dict::Entry> entries_of(const Json* object) {
    if (object == nullptr || object->dict() == nullptr) return {};
    return object->dict()->entries();
}

std::string json_text(const Json& value) {
    jinja::Budget budget(value.weight());
    return std::string(jinja::to_json(value, {}, budget).bytes());
}

std::string json_string(std::string_view text) { return json_text(jinja::Text(text, jinja::Origin::caller)); }

std::vector<const Json*> keywords(const Alternative& alternative, std::string_view name) {
    std::vector<const Json*> found;
    for (const Json* schema : alternative.schemas) {
        check_time_limit();
        if (const Json* value = member_of(schema, name)) found.push_back(value);
    }
    return found;
}

unsigned types_of(const Alternative& alternative) {
    unsigned types = any_type;
    for (const Json* type : keywords(alternative, "type")) types &= types_named(*type);
    return types;
}

std::optional<std::vector<const Json*>> listed_values(const Alternative& alternative) {
    std::vector<std::span<const Json>> lists;
    for (const Json* constant : keywords(alternative, "const")) lists.emplace_back(constant, 1);
    for (const Json* choices : keywords(alternative, "enum")) lists.push_back(items_of(choices));
    if (lists.empty()) return std::nullopt;

    const unsigned types = types_of(alternative);
    std::vector<const Json*> values;
    for (const Json& value : lists.front()) {
        if ((type_of(value) & types) != 0) values.push_back(&value);
    }
    for (const auto& list : std::span(lists).subspan(1)) {
        std::set<std::string> listed;
        for (const Json& value : list) listed.insert(identity_of(value));
        std::erase_if(values, [&](const Json* value) { return !listed.contains(identity_of(*value)); });
    }
    return values;
}

Count count_of(const Alternative& alternative, std::string_view min, std::string_view max) {
    // No answer is nearly as long as this.
    const auto clamped = [](const Json* bound) { return static_cast<int>(std::min(*bound->number(), 1e9)); };
    Count count;
    for (const Json* bound : keywords(alternative, min)) count.min = std::max(count.min, clamped(bound));
    for (const Json* bound : keywords(alternative, max)) count.max = std::min(count.max, clamped(bound));
    return count;
}

std::vector<std::string_view> required_keys(const Alternative& alternative) {
    std::vector<std::string_view> keys;
    for (const Json* list : keywords(alternative, "required")) {
        for (const Json& key : items_of(list)) keys.push_back(key.text()->bytes());
    }
    // pydantic needs the tag even where it has a default, and so is not listed.
    for (const Json* discriminator : keywords(alternative, "discriminator")) {
        const Json* tag = member_of(discriminator, "propertyName");
        if (tag != nullptr && is_string(*tag)) keys.push_back(tag->text()->bytes());
    }
    return keys;
}

// Whether any of them tests the value itself.
bool Schema::check_keywords(const Json& schema) const {
    bool tests_value = false;
    for (const auto& [key, value] : entries_of(&schema)) {
        const std::string_view name = key.text()->bytes();
        if (name.find(' ') != std::string_view::npos) continue;
        const auto is_in = [word = fmt::format(" {} ", name)](std::string_view names) {
            return names.find(word) != std::string_view::npos;
        };
        if (is_in(refused_keywords)) reject(value, "cannot be enforced");
        if (name == "$id" && &schema != &root_ && is_string(value) && !value.text()->bytes().starts_with('#')) {
            reject(value, "begins another document, which is not supported");
        }
        const auto* group = std::ranges::find_if(keyword_groups, is_in, &KeywordGroup::names);
        if (group == keyword_groups.end()) continue;
        if (!group->is_well_formed(value)) {
            reject(value, fmt::format("must be {}", group->form), ErrorCode::invalid_argument);
        }
        tests_value = tests_value || group->tests_value;
    }
    return tests_value;
}

}  // namespace qwenrt::grammar
