// JsonRules' objects. One that lists its properties gets only those, and any other is a map.
#include <algorithm>
#include <set>

#include "core/text/grammar/json_rules.h"

namespace qwenrt::grammar {
namespace {

bool is_map(const Alternative& object) {
    const Schemas lists = keywords(object, "properties");
    if (!required_keys(object).empty() || std::ranges::any_of(lists, &Json::truthy)) return false;
    return lists.empty() || !keywords(object, "additionalProperties").empty() ||
           !keywords(object, "patternProperties").empty();
}

Count property_count(const Alternative& object) { return count_of(object, "minProperties", "maxProperties"); }

}  // namespace

std::vector<Property> JsonRules::properties(const Alternative& object) {
    const std::vector<std::string_view> required = required_keys(object);
    std::vector<std::string_view> all;
    for (const Json* list : keywords(object, "properties")) {
        for (const auto& entry : entries_of(list)) all.push_back(entry.key.text()->bytes());
    }
    all.insert(all.end(), required.begin(), required.end());
    if (const Schemas names = keywords(object, "propertyNames"); !names.empty() && !all.empty()) {
        schema_.reject(*names.front(), "cannot be enforced together with properties or required");
    }

    const std::set required_set(required.begin(), required.end());
    std::set<std::string_view> seen;
    std::vector<Property> found;
    for (const std::string_view key : all) {
        if (seen.insert(key).second)
            found.push_back({key, schema_.property_schemas(object, key), required_set.contains(key)});
    }
    return found;
}

Expression JsonRules::in_order(const Alternative& object, const std::vector<Property>& properties,
                               std::string_view separator, std::string_view ending) {
    const Count count = property_count(object);
    const auto required = std::ranges::count_if(properties, &Property::is_required);
    if (count.max < std::ssize(properties) || count.min > std::max<std::ptrdiff_t>(required, 1)) {
        reject(object, "has a minProperties or maxProperties that cannot be enforced on the properties that it lists");
    }
    Expression next;  // one or more of the later properties, and the ending
    Expression end = literal(ending);
    for (auto property = properties.rbegin(); property != properties.rend(); ++property) {
        const Expression rest = any_one_of({in_sequence({literal(separator), next}), end});
        if (property->is_required) next = end = {};
        next = rules_.add(any_one_of({in_sequence({property->text, rest}), next}));
    }
    return any_one_of({next, count.min == 0 ? end : ""});
}

Expression JsonRules::object(const Alternative& alternative) {
    if (!is_map(alternative)) {
        std::vector<Property> listed = properties(alternative);
        for (Property& property : listed) {
            property.text = in_sequence({literal(json_string(property.key) + ": "), value(property.schemas)});
        }
        return in_sequence({literal("{"), in_order(alternative, listed, ", ", "}")});
    }
    const Count count = property_count(alternative);
    if (count.min > 1) reject(alternative, "has a minProperties above 1, which a repeated key would defeat");
    const Expression entry = count.max > 0 ? rules_.add(map_entry(alternative)) : "";
    const Count others{0, count.max == unbounded ? unbounded : count.max - 1};
    const Expression entries =
        in_sequence({entry, repeated(in_sequence({literal(", "), entry}), others), literal("}")});
    return in_sequence({literal("{"), any_one_of({entries, count.min == 0 ? literal("}") : ""})});
}

// If there are patterns, each key matches them all.
Expression JsonRules::map_entry(const Alternative& alternative) {
    Schemas values;
    std::vector<Language> patterns;
    for (const Json* schema : alternative.schemas) {
        const Json* by_pattern = member_of(schema, "patternProperties");
        const auto entries = entries_of(by_pattern);
        if (entries.size() > 1) schema_.reject(*by_pattern, "can be enforced only with a single pattern");
        const Json* others = entries.empty() ? member_of(schema, "additionalProperties") : &entries.front().value;
        if (others != nullptr) values.push_back(others);
        if (!entries.empty()) patterns.push_back(schema_.pattern(entries.front().key.text()->bytes(), *others));
    }
    const Expression key = keys(alternative, languages_.all_of(patterns));
    return in_sequence({key, literal(": "), value(values)});
}

Expression JsonRules::keys(const Alternative& object, Language pattern) {
    std::vector<Expression> choices;
    for (const Alternative& name : schema_.alternatives(keywords(object, "propertyNames"))) {
        const auto listed = valid_listed_values(name);
        if (!listed && (types_of(name) & Type::string) != 0) choices.push_back(string(name, pattern));
        for (const Json* key : listed.value_or(Schemas())) {
            if (key->text() == nullptr || !languages_.matches(pattern, key->text()->bytes())) continue;
            choices.push_back(literal(json_text(*key)));
        }
    }
    return any_one_of(choices);
}

}  // namespace qwenrt::grammar
