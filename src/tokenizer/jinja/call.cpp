// The arguments of a built-in.
#include "tokenizer/jinja/builtins.h"
#include "tokenizer/jinja/operators.h"
#include "tokenizer/jinja/strings.h"

namespace qwenrt::jinja {

Values Call::bind(std::initializer_list<std::string_view> parameters) const {
    if (arguments.positional.size() > parameters.size()) {
        reject("{} with {} arguments is not supported", name, arguments.positional.size());
    }
    Values values = arguments.positional;
    values.resize(parameters.size());
    for (const auto& [keyword, value] : arguments.keywords) {
        const auto* found = std::ranges::find(parameters, keyword);
        if (found == parameters.end()) reject("the argument '{}' of {} is not supported", keyword, name);
        values[static_cast<std::size_t>(found - parameters.begin())] = value;
    }
    return values;
}

bool Call::has_argument(std::size_t position, std::string_view keyword) const {
    return position < arguments.positional.size() ||
           std::ranges::any_of(arguments.keywords, [&](const auto& each) { return each.first == keyword; });
}

const Text* Call::optional_text(const Value& argument) const {
    return argument.is<None>() ? nullptr : &argument.text_for(name);
}

std::int64_t Call::optional_limit(const Value& argument) const {
    return argument.is<None>() ? -1 : argument.integer_for(name);
}

Values subject_items(const Call& call) {
    const auto list = items_of(call.subject, call.budget);
    call.budget.spend(sizeof(Value), list->items.size());
    return list->items;
}

Value follow(Value value, const Value& path, const Call& call) {
    if (path.is<None>()) return value;
    if (path.integer()) return get_item(value, path, call.budget);
    const Text dot(".");
    for (const Value& name : split(path.text_for(call.name), &dot, -1, call.budget)) {
        value = get_item(value, name, call.budget);
    }
    return value;
}

}  // namespace qwenrt::jinja
