#include "core/text/grammar/tool_rules.h"

#include <set>

#include "core/base/fail.h"
#include "core/text/grammar/json_rules.h"
#include "core/text/grammar/xml_arguments.h"
#include "core/text/xml_call_reader.h"
#include "tokenizer/jinja/json_value.h"

namespace qwenrt::grammar {
namespace {

// `values` were made from all of `schema`.
Expression checked(Schema& schema, Expression values) {
    schema.require_exclusive_choices();
    if (values.empty())
        schema.reject(schema.root(), "allows no value that can be written", ErrorCode::invalid_argument);
    return values;
}

class CallWriter {
public:
    CallWriter(Rules& rules, const GrammarOptions& options, CallForm form)
        : rules_(rules), options_(options), form_(form), tools_(options.tools) {}

    // What follows <tool_call>.
    Expression write() {
        std::vector<Expression> calls;
        std::set<std::string> names;
        for (const std::string& text : options_.tools) {
            const Json tool = jinja::parse_json_object(text, "a tool");
            const Json* function = member_of(&tool, "function") != nullptr ? member_of(&tool, "function") : &tool;
            const std::string name = name_of(*function);
            if (!names.insert(name).second) fail(ErrorCode::invalid_argument, "two tools are named {:.100}", name);
            if (options_.tool_name.empty() || options_.tool_name == name) calls.push_back(call(name, *function));
        }
        if (calls.empty()) fail(ErrorCode::invalid_argument, "no tool is named {:.100}", options_.tool_name);
        const Expression opening = form_ == CallForm::xml ? literal(function_open) : literal(R"({"name": )");
        return rules_.add(in_sequence({literal("\n"), opening, any_one_of(calls), literal("\n"), literal(call_close)}));
    }

private:
    [[nodiscard]] std::string name_of(const Json& function) const {
        const Json* name = member_of(&function, "name");
        if (name == nullptr || name->text() == nullptr || !name->truthy()) {
            fail(ErrorCode::invalid_argument, "each tool needs a name");
        }
        if (form_ == CallForm::xml && !fits_in_tag(name->text()->bytes())) {
            fail(ErrorCode::unsupported, "no XML tag can name the tool {:.100}", json_text(*name));
        }
        return std::string(name->text()->bytes());
    }

    Expression call(const std::string& name, const Json& function) {
        const Json* strict = member_of(&function, "strict");
        const bool is_strict = (strict != nullptr && strict->truthy()) || requires_call(options_);
        const Json* parameters = member_of(&function, "parameters");
        const Json no_parameters = jinja::parse_json_object(is_strict ? R"({"properties": {}})" : "{}", "a schema");
        const bool has_schema = is_strict && parameters != nullptr && !parameters->is<jinja::None>();
        Schema schema(has_schema ? *parameters : no_parameters, fmt::format("the parameters of {:.100}", name),
                      rules_.languages);
        if (form_ == CallForm::xml) {
            const Expression arguments =
                is_strict ? xml_arguments(rules_, schema, tools_, name) : any_xml_arguments(rules_);
            return in_sequence({literal(name + ">\n"), checked(schema, arguments)});
        }
        const Expression arguments = checked(schema, is_strict ? object(schema) : any_object(schema));
        return in_sequence({literal(json_string(name) + R"(, "arguments": )"), arguments, literal("}")});
    }

    Expression object(Schema& schema) { return JsonRules(rules_, schema).value({&schema.root()}, Type::object); }

    Expression any_object(Schema& empty) {
        if (any_object_.empty()) any_object_ = object(empty);
        return any_object_;
    }

    Rules& rules_;
    const GrammarOptions& options_;
    CallForm form_;
    ToolSchemas tools_;
    Expression any_object_;
};

}  // namespace

Expression schema_rules(Rules& rules, std::string_view text) {
    Schema schema(jinja::parse_json_object(text, "the schema"), "the schema", rules.languages);
    return checked(schema, JsonRules(rules, schema).value({&schema.root()}));
}

Expression tool_rules(Rules& rules, const GrammarOptions& options, CallForm form,
                      const std::optional<Expression>& answer) {
    const Expression rest = CallWriter(rules, options, form).write();
    if (!answer && !requires_call(options)) {
        // The XML form's reader also takes a call that lacks its <tool_call>.
        std::vector<std::string_view> excluded;
        if (form == CallForm::xml) excluded.push_back(function_open);
        return rules.free_text(excluded, call_open, rest, options.parallel_tool_calls);
    }
    const Expression call = rules.add(in_sequence({literal(call_open), rest}));
    const Count more{0, options.parallel_tool_calls ? unbounded : 0};
    const Expression calls = in_sequence({call, rules.repeated(in_sequence({literal("\n"), call}), more)});
    return requires_call(options) ? calls : any_one_of({calls, answer.value_or("")});
}

}  // namespace qwenrt::grammar
