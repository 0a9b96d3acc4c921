// A JSON Schema's structure: its references and combinations, resolved into alternatives.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/grammar/languages.h"
#include "qwenrt/error.h"
#include "tokenizer/jinja/value.h"

namespace qwenrt::grammar {

using Json = jinja::Value;

// Subschemas that all apply to one value.
using Schemas = std::vector<const Json*>;

// The same, but only the keywords that test the value itself are left to apply: no $ref, allOf, anyOf or oneOf.
struct Alternative {
    Schemas schemas;
    auto operator<=>(const Alternative&) const = default;
};

// A number is an integer or a fraction.
enum Type : unsigned { null = 1, boolean = 2, integer = 4, fraction = 8, string = 16, array = 32, object = 64 };
inline constexpr unsigned any_type = 127;

Type type_of(const Json& value);
// Null if there is none, or `object` is no object.
const Json* member_of(const Json* object, std::string_view key);
// Empty for anything but a list.
std::span<const Json> items_of(const Json* list);
// Empty for anything but an object.
std::span<const jinja::Dict::Entry> entries_of(const Json* object);
std::string json_text(const Json& value);
// The same for values that JSON Schema takes for equal, such as 1 and 1.0.
std::string identity_of(const Json& value);
std::string json_string(std::string_view text);

// The values of the keyword in those subschemas that have it.
std::vector<const Json*> keywords(const Alternative& alternative, std::string_view name);
unsigned types_of(const Alternative& alternative);
// What enum and const leave of the allowed types, if there are such keywords.
std::optional<std::vector<const Json*>> listed_values(const Alternative& alternative);
// Between the keywords of these names.
Count count_of(const Alternative& alternative, std::string_view min, std::string_view max);
std::vector<std::string_view> required_keys(const Alternative& alternative);

class Schema {
public:
    // `what` names the schema in messages.
    Schema(Json root, std::string what, Languages& languages);

    [[nodiscard]] const Json& root() const { return root_; }
    // A valid value meets one of these. Throws for a keyword that is malformed, or that we cannot enforce.
    std::vector<Alternative> alternatives(const Schemas& schemas);
    Schemas property_schemas(const Alternative& object, std::string_view key);
    // `place` is the pattern, or what it is the key of.
    Language pattern(std::string_view text, const Json& place);
    // Throws unless each oneOf that alternatives() has met is as good as anyOf.
    void require_exclusive_choices();

    // `place` is a value within the schema.
    [[noreturn]] void reject(const Json& place, std::string_view reason, ErrorCode code = ErrorCode::unsupported) const;

private:
    const std::vector<Alternative>& expand(const Json& schema, int depth);
    bool check_keywords(const Json& schema) const;
    [[nodiscard]] const Json& resolve(const Json& reference) const;
    [[nodiscard]] std::vector<Alternative> product(const std::vector<Alternative>& left,
                                                   const std::vector<Alternative>& right, const Json& place) const;
    bool is_surely_impossible(const Alternative& alternative, int depth);

    Json root_;
    std::string what_;
    Languages& languages_;
    std::map<const Json*, std::vector<Alternative>> expanded_;
    std::map<const Json*, Language> patterns_;
    Schemas unchecked_choices_;  // that have a oneOf
};

}  // namespace qwenrt::grammar
