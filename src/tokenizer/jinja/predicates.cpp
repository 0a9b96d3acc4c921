// What Jinja calls tests: `x is defined`.
#include "tokenizer/jinja/builtins.h"
#include "tokenizer/jinja/operators.h"

namespace qwenrt::jinja {
namespace {

std::optional<bool> test_type(std::string_view name, const Value& value) {
    const bool is_container = value.text() || value.list() || value.dict() || value.is<Undefined>();
    const bool is_integer = value.is<std::int64_t>() || value.is<HugeInteger>();
    if (name == "defined") return !value.is<Undefined>();
    if (name == "undefined") return value.is<Undefined>();
    if (name == "none") return value.is<None>();
    if (name == "boolean") return value.is<bool>();
    if (name == "true") return value.is<bool>() && value.truthy();
    if (name == "false") return value.is<bool>() && !value.truthy();
    if (name == "integer") return is_integer;
    if (name == "float") return value.is<double>();
    if (name == "number") return is_integer || value.number();
    if (name == "string") return value.text() != nullptr;
    if (name == "mapping") return value.dict() != nullptr;
    if (name == "iterable") return is_container;
    if (name == "sequence") return is_container && !(value.list() && value.list()->kind == ListKind::generator);
    return std::nullopt;
}

std::optional<std::string_view> comparison_named(std::string_view name) {
    if (name == "==" || name == "eq" || name == "equalto") return "==";
    if (name == "!=" || name == "ne") return "!=";
    if (name == "<" || name == "lt" || name == "lessthan") return "<";
    if (name == "<=" || name == "le") return "<=";
    if (name == ">" || name == "gt" || name == "greaterthan") return ">";
    if (name == ">=" || name == "ge") return ">=";
    if (name == "in") return "in";
    return std::nullopt;
}

}  // namespace

bool apply_test(const Call& call) {
    if (const auto result = test_type(call.name, call.subject)) return *result;
    if (const auto symbol = comparison_named(call.name)) {
        return compare(*symbol, call.subject, call.bind({"other"})[0], call.budget);
    }
    if (call.name != "odd" && call.name != "even" && call.name != "divisibleby") {
        reject("the test '{}' is not supported", call.name);
    }
    const Value divisor = call.name == "divisibleby" ? call.bind({"num"})[0] : Value(std::int64_t{2});
    return calculate("%", call.subject, divisor, call.budget).truthy() == (call.name == "odd");
}

}  // namespace qwenrt::jinja
