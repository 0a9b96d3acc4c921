#include "core/text/grammar/schema.h"

#include <algorithm>
#include <charconv>

#include "core/base/fail.h"
#include "core/text/grammar/regex.h"
#include "core/text/grammar/time_limit.h"

namespace qwenrt::grammar {
namespace {

constexpr int max_reference_depth = 64;
constexpr std::size_t max_alternatives = 2048;
constexpr std::size_t max_conjunction = 64;
constexpr int max_proof_depth = 4;

// The JSON Pointer from `value` down to `place`.
std::optional<std::string> pointer_to(const Json& place, const Json& value) {
    if (&value == &place) return "";
    for (const Json& item : items_of(&value)) {
        if (const auto rest = pointer_to(place, item))
            return fmt::format("/{}{}", &item - items_of(&value).data(), *rest);
    }
    for (const auto& [key, item] : entries_of(&value)) {
        if (const auto rest = pointer_to(place, item)) return fmt::format("/{:.100}{}", key.text()->bytes(), *rest);
    }
    return std::nullopt;
}

std::string without_percent_escapes(std::string_view text) {
    std::string plain;
    for (std::size_t i = 0; i < text.size(); ++i) {
        unsigned char byte = text[i];
        const char* digits = text.data() + i + 1;
        if (byte == '%' && i + 2 < text.size() && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2)
            i += 2;
        plain += static_cast<char>(byte);
    }
    return plain;
}

const Json* child_of(const Json* parent, std::string key) {
    for (std::size_t at = key.find('~'); at != std::string::npos; at = key.find('~', at + 1)) {
        key.replace(at, 2, 1, key[at + 1] == '1' ? '/' : '~');
    }
    const auto items = items_of(parent);
    std::size_t index = items.size();
    const bool is_index = std::from_chars(key.data(), key.data() + key.size(), index).ptr == key.data() + key.size();
    return is_index && index < items.size() ? &items[index] : member_of(parent, key);
}

Alternative both(Alternative first, const Alternative& second) {
    check_time_limit();
    for (const Json* schema : second.schemas) {
        if (std::ranges::count(first.schemas, schema) == 0) first.schemas.push_back(schema);
    }
    return first;
}

}  // namespace

Schema::Schema(Json root, std::string what, Languages& languages)
    : root_(std::move(root)), what_(std::move(what)), languages_(languages) {}

void Schema::reject(const Json& place, std::string_view reason, ErrorCode code) const {
    fail(code, "{}: #{} {}", what_, pointer_to(place, root_).value_or(""), reason);
}

const Json& Schema::resolve(const Json& reference) const {
    const std::string pointer = without_percent_escapes(reference.text()->bytes());
    if (pointer != "#" && !pointer.starts_with("#/"))
        reject(reference, "must point into the schema, as #/$defs/Name does");
    const Json* target = &root_;
    for (std::size_t slash = 1; slash < pointer.size();) {
        const std::size_t next = std::min(pointer.find('/', slash + 1), pointer.size());
        target = child_of(target, pointer.substr(slash + 1, next - slash - 1));
        slash = next;
    }
    if (target == nullptr) reject(reference, "points at nothing", ErrorCode::invalid_argument);
    return *target;
}

std::vector<Alternative> Schema::product(const std::vector<Alternative>& left, const std::vector<Alternative>& right,
                                         const Json& place) const {
    if (left.size() * right.size() > max_alternatives) {
        reject(place, fmt::format("has more than the limit of {} alternatives", max_alternatives));
    }
    std::vector<Alternative> pairs;
    for (const Alternative& first : left) {
        for (const Alternative& second : right) {
            if (pairs.emplace_back(both(first, second)).schemas.size() <= max_conjunction) continue;
            reject(place, fmt::format("combines more than the limit of {} schemas", max_conjunction));
        }
    }
    return pairs;
}

const std::vector<Alternative>& Schema::expand(const Json& schema, int depth) {
    if (const auto known = expanded_.find(&schema); known != expanded_.end()) return known->second;
    if (depth > max_reference_depth) reject(schema, "refers to itself, or is too many references away");
    if (schema.dict() == nullptr && !schema.is<bool>()) {
        reject(schema, "must be a schema: an object, true or false", ErrorCode::invalid_argument);
    }
    // zod writes false as {"not": {}}.
    const Json* negated = member_of(&schema, "not");
    const bool negates_all = negated != nullptr && negated->dict() != nullptr && entries_of(negated).empty();
    if (negates_all || (schema.is<bool>() && !schema.truthy())) return expanded_[&schema];
    std::vector<Alternative> found(1);
    if (check_keywords(schema)) found.front().schemas = {&schema};
    if (const Json* reference = member_of(&schema, "$ref")) {
        found = product(found, expand(resolve(*reference), depth + 1), *reference);
    }
    for (const Json& part : items_of(member_of(&schema, "allOf")))
        found = product(found, expand(part, depth + 1), part);
    for (const char* name : {"anyOf", "oneOf"}) {
        const Json* list = member_of(&schema, name);
        if (list == nullptr) continue;
        std::vector<Alternative> choices;
        for (const Json& choice : items_of(list)) {
            const auto& more = expand(choice, depth + 1);
            if (choices.size() <= max_alternatives) choices.insert(choices.end(), more.begin(), more.end());
        }
        found = product(found, choices, *list);
    }
    if (member_of(&schema, "oneOf") != nullptr) unchecked_choices_.push_back(&schema);
    return expanded_[&schema] = std::move(found);
}

std::vector<Alternative> Schema::alternatives(const Schemas& schemas) {
    std::vector<Alternative> found(1);
    for (const Json* schema : schemas) found = product(found, expand(*schema, 0), *schema);
    return found;
}

Language Schema::pattern(std::string_view text, const Json& place) {
    if (const auto known = patterns_.find(&place); known != patterns_.end()) return known->second;
    try {
        return patterns_[&place] = read_regex(languages_, text, Match::anywhere, "its regex");
    } catch (const Error& error) {
        reject(place, fmt::format("cannot be enforced: {}", error.what()), error.code());
    }
}

Schemas Schema::property_schemas(const Alternative& object, std::string_view key) {
    Schemas schemas;
    for (const Json* schema : object.schemas) {
        const std::size_t before = schemas.size();
        if (const Json* listed = member_of(member_of(schema, "properties"), key)) schemas.push_back(listed);
        for (const auto& [regex, value] : entries_of(member_of(schema, "patternProperties"))) {
            if (languages_.matches(pattern(regex.text()->bytes(), value), key)) schemas.push_back(&value);
        }
        const Json* others = member_of(schema, "additionalProperties");
        if (others != nullptr && schemas.size() == before) schemas.push_back(others);
    }
    return schemas;
}

bool Schema::is_surely_impossible(const Alternative& alternative, int depth) {
    const unsigned types = types_of(alternative);
    const auto values = listed_values(alternative);
    if (types == 0 || (values && values->empty())) return true;
    if (types != Type::object || depth == max_proof_depth) return false;
    const auto is_impossible_at = [&](int its_depth) {
        return std::ranges::any_of(required_keys(alternative), [&](std::string_view key) {
            const auto is_impossible = [&](const Alternative& one) { return is_surely_impossible(one, its_depth); };
            return std::ranges::all_of(alternatives(property_schemas(alternative, key)), is_impossible);
        });
    };
    // A tag is looked for among all the keys before any is searched deeply.
    return is_impossible_at(max_proof_depth) || is_impossible_at(depth + 1);
}

void Schema::require_exclusive_choices() {
    while (!unchecked_choices_.empty()) {
        const Json* schema = unchecked_choices_.back();
        unchecked_choices_.pop_back();
        const Json* list = member_of(schema, "oneOf");
        std::vector<Alternative> earlier;
        for (const Json& choice : items_of(list)) {
            const std::vector<Alternative> own = product({{.schemas = {schema}}}, expand(choice, 0), *list);
            for (const Alternative& one : own) {
                const auto excludes = [&](const Alternative& other) {
                    return is_surely_impossible(both(other, one), 0);
                };
                if (std::ranges::all_of(earlier, excludes)) continue;
                reject(*list,
                       "cannot be enforced unless its choices differ in their types, their constants, or those "
                       "of a required property; use anyOf");
            }
            earlier.insert(earlier.end(), own.begin(), own.end());
        }
    }
}

}  // namespace qwenrt::grammar
