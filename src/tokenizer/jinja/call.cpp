// The arguments of a built-in.
#include "tokenizer/jinja/builtins.h"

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

const Text* Call::optional_text(const Value& argument) const {
    return argument.is<None>() ? nullptr : &argument.text_for(name);
}

std::int64_t Call::optional_limit(const Value& argument) const {
    return argument.is<None>() ? -1 : argument.integer_for(name);
}

}  // namespace qwenrt::jinja
