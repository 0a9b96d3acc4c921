// JsonRules' objects. One that lists its properties gets others only if it says so, and any other is a map.
#include <algorithm>
#include <set>

#include "core/text/grammar/json_rules.h"
#include "core/text/grammar/regex.h"

namespace qwenrt::grammar {
namespace {

bool is_map(const Alternative& object) {
    const Schemas lists = keywords(object, "properties");
    if (!required_keys(object).empty() || std::ranges::any_of(lists, &Json::truthy)) return false;
    return lists.empty() || !keywords(object, "additionalProperties").empty() ||
           !keywords(object, "patternProperties").empty();
}

Count property_count(const Alternative& object) { return count_of(object, "minProperties", "maxProperties"); }

// Telling any other key from the listed ones would take a costly state for each of their characters. So one that begins
// as they do is a plain name.
Language other_keys(Languages& languages, const std::vector<Property>& listed) {
    std::vector<Language> keys;
    for (const Property& property : listed) keys.push_back(languages.text(property.key));
    const Language any_listed = languages.any_of(keys);
    const Language name = read_regex(languages, R"([\w.-]+)", Match::whole_text);
    const CharacterSet starts = languages.first_characters(any_listed);
    const Language listed_start = languages.concatenation(languages.run(starts), Language::all);
    return languages.any_of({languages.concatenation(languages.run(~(starts | CharacterSet::of(U" "))), Language::all),
                             languages.all_of({listed_start, name, languages.complement(any_listed)})});
}

}  // namespace

std::vector<Property> JsonRules::properties(const Alternative& object) {
    const std::vector<std::string_view> required = required_keys(object);
    std::vector<std::string_view> all;
    for (const Json* list : keywords(object, "properties")) {
        for (const auto& entry : entries_of(list)) all.push_back(entry.key.text()->bytes());
    }
    all.insert(all.end(), required.begin(), required.end());

    const std::set required_set(required.begin(), required.end());
    std::set<std::string_view> seen;
    std::vector<Property> found;
    for (const std::string_view key : all) {
        if (!seen.insert(key).second) continue;
        for (const Json* names : keywords(object, "propertyNames")) {
            const Language only_key = languages_.text(key);
            if (keys(object, only_key).empty())
                schema_.reject(*names, "cannot be enforced, as it forbids a listed property");
        }
        found.push_back({key, schema_.property_schemas(object, key), required_set.contains(key)});
    }
    return found;
}

Expression JsonRules::in_order(const Alternative& object, const std::vector<Property>& properties,
                               std::string_view separator, std::string_view ending) {
    const Count count = property_count(object);
    const auto required = std::ranges::count_if(properties, &Property::is_required);
    const auto most = std::ranges::count_if(properties, [](const Property& one) { return !one.text.empty(); });
    if (count.max < most || count.min > std::max<std::ptrdiff_t>(required, 1)) {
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
        listed.push_back({.text = other_entries(alternative, listed)});
        return in_sequence({literal("{"), in_order(alternative, listed, ", ", "}")});
    }
    const Count count = property_count(alternative);
    if (count.min > 1) reject(alternative, "has a minProperties above 1, which a repeated key would defeat");
    const Expression entry = count.max > 0 ? rules_.add(map_entry(alternative, {})) : "";
    const Count others{0, count.max == unbounded ? unbounded : count.max - 1};
    const Expression entries =
        in_sequence({entry, rules_.repeated(in_sequence({literal(", "), entry}), others), literal("}")});
    return in_sequence({literal("{"), any_one_of({entries, count.min == 0 ? literal("}") : ""})});
}

// One or more entries beside the listed ones, if a keyword invites them.
Expression JsonRules::other_entries(const Alternative& object, const std::vector<Property>& listed) {
    const Schemas patterns = keywords(object, "patternProperties");
    if ((patterns.empty() && keywords(object, "additionalProperties").empty()) ||
        std::ranges::any_of(patterns, [](const Json* list) { return entries_of(list).size() > 1; }) ||
        property_count(object).max != unbounded) {
        return {};
    }
    const Expression entry = rules_.add(map_entry(object, listed));
    return in_sequence({entry, rules_.repeated(in_sequence({literal(", "), entry}), {})});
}

// If there are patterns, each key matches them all.
Expression JsonRules::map_entry(const Alternative& alternative, const std::vector<Property>& listed) {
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
    const Expression entry_value = value(values);
    if (entry_value.empty()) return {};
    if (!listed.empty()) patterns.push_back(other_keys(languages_, listed));
    const Language pattern = languages_.all_of(patterns);
    const bool is_free = !listed.empty() && patterns.size() == 1 && keywords(alternative, "propertyNames").empty();
    const Expression key =
        is_free
            ? in_sequence(
                  {literal("\""),
                   rules_.automaton(pattern, json_spelling, {.kept_length = 1, .kept_before_count = 1}).value_or("")})
            : keys(alternative, pattern);
    return in_sequence({key, literal(": "), entry_value});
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
