#include "core/text/grammar/xml_arguments.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text/grammar/value_languages.h"
#include "core/text/whitespace.h"
#include "core/text/xml_call_reader.h"

namespace qwenrt::grammar {
namespace {

constexpr std::string_view value_ending = "\n</parameter>";

// With its closing tag.
Expression any_raw_value(Rules& rules) {
    return in_sequence({rules.free_text({value_enders.begin(), value_enders.end()}), literal(parameter_close)});
}

// A value has no quotation marks, so the reader takes it for JSON if it can, and if the parameter has such a type.
class ParameterWriter {
public:
    ParameterWriter(Rules& rules, Schema& schema, JsonRules& json, const JsonTypes& read_types)
        : rules_(rules), languages_(rules.languages), schema_(schema), json_(json), read_types_(read_types) {}

    // With its closing tag.
    Expression write(const Schemas& schemas) {
        const std::vector<Alternative> alternatives = schema_.alternatives(schemas);
        // Taking "null" or "12" for what it spells is harmless where every such value is valid.
        unsigned harmless_types = 0;
        for (const Alternative& one : alternatives) {
            if (!listed_values(one)) harmless_types |= types_of(one) & (Type::null | Type::boolean);
            if (one.schemas.empty()) harmless_types |= Type::integer;
        }

        unsigned unquoted_types = 0;
        const auto allow = [&](unsigned types, std::string_view example, std::u32string_view first_characters) {
            if (!read_types_.allows_unquoted(example)) return;
            unquoted_types |= types;
            if ((types & harmless_types) != 0) return;
            misread_starts_ = misread_starts_ | CharacterSet::of(first_characters) | CharacterSet::of(U" \t\r\n");
        };
        allow(Type::null, "null", U"nN");
        allow(Type::boolean, "true", U"tTfF");
        allow(Type::integer | Type::fraction, "0", U"-0123456789");
        allow(Type::array, "[]", U"[");
        allow(Type::object, "{}", U"{");

        std::vector<Expression> choices{in_sequence({json_.value(schemas, unquoted_types), literal(value_ending)})};
        for (const Alternative& one : alternatives) {
            if ((types_of(one) & Type::string) != 0) choices.push_back(strings(one));
        }
        return rules_.add(any_one_of(choices));
    }

private:
    [[nodiscard]] bool is_read_back(std::string_view text) const {
        const auto holds = [&](std::string_view tag) { return text.find(tag) != std::string_view::npos; };
        return text.empty() || (!misread_starts_.contains(text.front()) && std::ranges::none_of(value_enders, holds));
    }

    Expression strings(const Alternative& alternative) {
        if (const auto listed = json_.valid_listed_values(alternative)) {
            std::vector<Expression> choices;
            for (const Json* one : *listed) {
                if (one->text() != nullptr && is_read_back(one->text()->bytes()))
                    choices.push_back(literal(one->text()->bytes()));
            }
            return in_sequence({any_one_of(choices), literal(value_ending)});
        }
        const Language language = string_language(schema_, languages_, alternative);
        if (language == Language::all && misread_starts_.empty()) return any_raw_value(rules_);
        if (language == Language::all || language == languages_.run(CharacterSet::all(), {1})) return nonempty_text();

        // Keeping the tags out by their spelling would multiply the states.
        const Count count = count_of(alternative, "minLength", "maxLength");
        if (language == languages_.run(CharacterSet::all(), count) && misread_starts_.empty() &&
            count.min < count.max) {
            // The last character may be the form's line end.
            const Language padded = languages_.run(~CharacterSet::of(U"<"), {count.min + 1, count.max});
            return json_.strings(alternative, padded, {.ending = parameter_close});
        }
        const Language misread = languages_.concatenation(languages_.run(misread_starts_), Language::all);
        const Language line = languages_.run(~CharacterSet::of(U"<\n"), {});
        return json_.strings(alternative, languages_.all_of({language, line, languages_.complement(misread)}),
                             {.ending = value_ending});
    }

    Expression nonempty_text() {
        const auto other_than = [](std::u32string_view these) { return one_character_of(~CharacterSet::of(these)); };
        const Expression start = any_one_of({one_character_of(~(misread_starts_ | CharacterSet::of(U"<\n"))),
                                             in_sequence({literal("<"), other_than(U"</p")}),
                                             in_sequence({literal("<p"), other_than(U"<a")})});
        return in_sequence({start, any_raw_value(rules_)});
    }

    Rules& rules_;
    Languages& languages_;
    Schema& schema_;
    JsonRules& json_;
    const JsonTypes& read_types_;
    CharacterSet misread_starts_;  // of strings that might be taken for other values
};

}  // namespace

bool fits_in_tag(std::string_view name) {
    return !name.empty() && name.find_first_of("<>\n") == std::string_view::npos && !is_one_of(name.front(), " \"'") &&
           !is_one_of(name.back(), " \"'");
}

Expression xml_arguments(Rules& rules, Schema& schema, const ToolSchemas& tools, const std::string& tool) {
    JsonRules json(rules, schema);
    std::vector<Expression> choices;
    for (const Alternative& object : schema.alternatives({&schema.root()})) {
        if ((types_of(object) & Type::object) == 0) continue;
        if (listed_values(object))
            schema.reject(schema.root(), "cannot be an enum or a const in the XML form of calls");
        std::vector<Property> parameters = json.properties(object);
        for (Property& parameter : parameters) {
            if (!fits_in_tag(parameter.key)) {
                schema.reject(schema.root(), fmt::format("has a property {:.100} that no XML tag can name",
                                                         json_string(parameter.key)));
            }
            const JsonTypes types = tools.types(tool, std::string(parameter.key));
            parameter.text =
                in_sequence({literal(fmt::format("{}{}>\n", parameter_open, parameter.key)),
                             ParameterWriter(rules, schema, json, types).write(parameter.schemas), literal("\n")});
        }
        choices.push_back(json.in_order(object, parameters, "", function_close));
    }
    return any_one_of(choices);
}

Expression any_xml_arguments(Rules& rules) {
    const Expression key = rules.repeated(one_character_of(~CharacterSet::of(U"<>\n")), {1});
    const Expression parameter =
        in_sequence({literal(parameter_open), key, literal(">\n"), any_raw_value(rules), literal("\n")});
    return rules.add(in_sequence({rules.repeated(parameter, {}), literal(function_close)}));
}

}  // namespace qwenrt::grammar
