#include "core/text/grammar/json_rules.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <set>

#include "core/text/grammar/value_languages.h"

namespace qwenrt::grammar {
namespace {

constexpr int max_value_depth = 100;
constexpr std::size_t max_item_sets = 1024;

// Without a type, a schema that describes properties or items allows any other value too, but means none.
unsigned intended_types(const Alternative& alternative) {
    const auto has = [&](std::string_view name) { return !keywords(alternative, name).empty(); };
    if (has("type")) return types_of(alternative);
    if (has("properties")) return Type::object;
    return has("items") || has("prefixItems") ? Type::array : any_type;
}

// Only here may a character be written as \uXXXX. A surrogate must have its partner.
Expression any_string_rest(Rules& rules) {
    const Expression hex = "[0-9a-fA-F]";
    const Expression code = rules.add(
        fmt::format(R"(([0-9a-cA-CefEF] {0} | [dD] [0-7] | [dD] [89abAB] {0} {0} "\\u" [dD] [c-fC-F]) {0} {0})", hex));
    const Expression plain = one_character_of(CharacterSet(' ', CharacterSet::last_code) & ~CharacterSet::of(U"\"\\"));
    // With the last line, a mask need not try the many tokens that go on from a quotation mark in some other way.
    return rules.add_recursive(fmt::format(R"("\"" | {0} self | "\\" ["\\/bfnrt] self | "\\u" {1} self)"
                                           R"( (= [,:\]}}\n]))",
                                           plain, code));
}

std::span<const Json> prefix_items(const Json* schema) {
    const Json* listed = member_of(schema, "prefixItems");
    return items_of(listed != nullptr ? listed : member_of(schema, "items"));
}

// Older drafts list the first items in `items`.
Schemas item_schemas(const Alternative& array, std::size_t index) {
    Schemas schemas;
    for (const Json* schema : array.schemas) {
        const Json* others = member_of(schema, "items");
        if (others != nullptr && others->list() != nullptr) others = member_of(schema, "additionalItems");
        const Json* item = index < prefix_items(schema).size() ? &prefix_items(schema)[index] : others;
        if (item != nullptr) schemas.push_back(item);
    }
    return schemas;
}

}  // namespace

void JsonRules::reject(const Alternative& alternative, std::string_view reason) const {
    schema_.reject(alternative.schemas.empty() ? schema_.root() : *alternative.schemas.back(), reason);
}

Expression JsonRules::value(const Schemas& schemas, unsigned types) {
    std::vector<Expression> choices;
    for (const Alternative& alternative : schema_.alternatives(schemas))
        choices.push_back(value_of(alternative, types));
    return rules_.add(any_one_of(choices));
}

Expression JsonRules::value_of(const Alternative& alternative, unsigned types) {
    const auto [position, is_new] = values_.try_emplace({alternative, types});
    Entry& entry = position->second;
    if (!is_new) {
        if (!entry.is_done && entry.name.empty()) entry.name = rules_.declare();
        return entry.name;
    }
    if (++depth_ > max_value_depth) reject(alternative, fmt::format("lies deeper than {} levels", max_value_depth));
    std::vector<Expression> choices;
    if (const auto listed = valid_listed_values(alternative)) {
        for (const Json* one : *listed) choices.push_back((type_of(*one) & types) != 0 ? literal(json_text(*one)) : "");
    } else {
        choices = {unlisted_value(alternative, types & intended_types(alternative))};
    }
    --depth_;

    const Expression body = any_one_of(choices);
    if (entry.name.empty()) {
        entry.name = rules_.add(body);
    } else {
        rules_.define(entry.name, body);
    }
    entry = {.is_done = true, .name = body.empty() ? "" : entry.name};
    return entry.name;
}

std::optional<std::vector<const Json*>> JsonRules::valid_listed_values(const Alternative& alternative) {
    auto listed = listed_values(alternative);
    const auto is_invalid = [&](const Json* one) {
        return !allows_listed_value(schema_, languages_, alternative, *one);
    };
    if (listed) std::erase_if(*listed, is_invalid);
    return listed;
}

Expression JsonRules::unlisted_value(const Alternative& alternative, unsigned types) {
    std::vector<Expression> choices;
    if ((types & Type::null) != 0) choices.push_back(literal("null"));
    if ((types & Type::boolean) != 0) choices.insert(choices.end(), {literal("true"), literal("false")});
    if ((types & Type::integer) != 0) choices.push_back(number(alternative, (types & Type::fraction) != 0));
    if ((types & Type::string) != 0) choices.push_back(string(alternative));
    if ((types & Type::array) != 0) choices.push_back(array(alternative));
    if ((types & Type::object) != 0) choices.push_back(object(alternative));
    return any_one_of(choices);
}

Expression JsonRules::number(const Alternative& alternative, bool has_fractions) {
    const auto numbers = rules_.automaton(number_language(schema_, languages_, alternative, has_fractions));
    if (!numbers) reject(alternative, "has a multipleOf and bounds that together have too many states");
    return *numbers;
}

Expression JsonRules::string(const Alternative& alternative, Language also) {
    const Language language = languages_.all_of({string_language(schema_, languages_, alternative), also});
    return in_sequence({literal("\""), language == Language::all ? any_string_rest(rules_)
                                                                 : strings(alternative, language, json_spelling)});
}

// A pattern's states are multiplied by the lengths. What has a format, such as an address, is short.
Expression JsonRules::strings(const Alternative& alternative, Language language, Spelling spelling) {
    Effort effort;
    if (!keywords(alternative, "maxLength").empty()) {
        const bool has_format = !keywords(alternative, "format").empty();
        effort = {.kept_length = has_format ? 64 : 256, .kept_before_count = has_format ? 64 : 32};
    }
    if (const auto texts = rules_.automaton(language, spelling, effort)) return *texts;
    reject(alternative, "has a pattern or format with too many states; simplify it, or drop its lengths");
}

// With a rule for each set of items that may have been written.
Expression JsonRules::unique_items(const Alternative& array, Count count, const Json& keyword) {
    const auto require = [&](bool holds) {
        if (holds) return;
        schema_.reject(
            keyword,
            fmt::format("cannot be enforced unless the items are of an enum, and make at most {} sets", max_item_sets));
    };
    for (const Json* schema : array.schemas) require(prefix_items(schema).empty());
    std::map<std::string, std::string> texts;
    for (const Alternative& item : schema_.alternatives(item_schemas(array, 0))) {
        const auto listed = valid_listed_values(item);
        require(listed.has_value());
        for (const Json* one : listed.value_or(Schemas())) texts.emplace(identity_of(*one), json_text(*one));
    }
    require(texts.size() <= max_item_sets);
    if (std::ssize(texts) < count.min) return {};

    std::map<std::set<std::string_view>, Expression> rests;
    const auto rest_after = [&](const auto& self, const std::set<std::string_view>& written) -> Expression {
        if (std::ssize(written) == count.max) return literal("]");
        if (const auto known = rests.find(written); known != rests.end()) return known->second;
        require(written.size() < static_cast<std::size_t>(std::bit_width(max_item_sets)));
        std::vector<Expression> choices{std::ssize(written) >= count.min ? literal("]") : ""};
        for (const auto& [identity, text] : texts) {
            auto more = written;
            if (!more.insert(text).second) continue;
            choices.push_back(in_sequence({literal(written.empty() ? "" : ", "), literal(text), self(self, more)}));
        }
        require(rests.size() < max_item_sets);
        return rests[written] = rules_.add(any_one_of(choices));
    };
    return in_sequence({literal("["), rest_after(rest_after, {})});
}

Expression JsonRules::array(const Alternative& alternative) {
    const Count count = count_of(alternative, "minItems", "maxItems");
    if (count.min > count.max) return {};
    for (const Json* unique : keywords(alternative, "uniqueItems")) {
        if (unique->truthy() && count.max > 1) return unique_items(alternative, count, *unique);
    }
    int listed = 1;
    for (const Json* schema : alternative.schemas)
        listed = std::max(listed, static_cast<int>(prefix_items(schema).size()));
    listed = std::min(listed, count.max);

    const auto item = [&](int index) {
        const Expression one = value(item_schemas(alternative, static_cast<std::size_t>(index)));
        return index == 0 ? one : in_sequence({literal(", "), one});
    };
    const Count others{std::max(count.min - listed, 0), count.max == unbounded ? unbounded : count.max - listed};
    Expression rest =
        in_sequence({rules_.repeated(others.max > 0 ? rules_.add(item(listed)) : "", others), literal("]")});
    for (int index = listed - 1; index >= 0; --index) {
        rest = rules_.add(any_one_of({in_sequence({item(index), rest}), index >= count.min ? literal("]") : ""}));
    }
    return in_sequence({literal("["), rest});
}

}  // namespace qwenrt::grammar
