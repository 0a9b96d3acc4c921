// The methods of strings and dicts. Lists have none: transformers' sandbox forbids changing them.
#include <array>

#include "tokenizer/jinja/builtins.h"
#include "tokenizer/jinja/formatting.h"
#include "tokenizer/jinja/operators.h"
#include "tokenizer/jinja/strings.h"

namespace qwenrt::jinja {
namespace {

const Text& self(const Call& call) { return *call.subject.text(); }

template <Side side>
Value strip_method(const Call& call) {
    const Value given = call.bind({"chars"})[0];
    const Text* characters = call.optional_text(given);
    if (characters != nullptr) call.budget.spend(characters->size(), 64);  // they are sorted
    Text kept = strip(self(call), side, characters);
    call.budget.spend_on_characters(self(call).size() - kept.size());
    return kept;
}

template <LetterCase letter_case>
Value case_method(const Call& call) {
    call.budget.spend_on_characters(self(call).size());
    return change_case(self(call), letter_case);
}

Value affix_method(const Call& call) {
    const Value affix = call.bind({"affix"})[0];
    const auto matches = [&](const Value& candidate) {
        const std::string_view part = candidate.text_for(call.name).bytes();
        return call.name == "startswith" ? self(call).bytes().starts_with(part) : self(call).bytes().ends_with(part);
    };
    return affix.list() != nullptr ? std::ranges::any_of(affix.list()->items, matches) : matches(affix);
}

Value split_method(const Call& call) {
    const auto values = call.bind({"sep", "maxsplit"});
    return split(self(call), call.optional_text(values[0]), call.optional_limit(values[1]), call.budget);
}

Value replace_method(const Call& call) {
    const auto values = call.bind({"old", "new", "count"});
    return replace(self(call), values[0].text_for(call.name), values[1].text_for(call.name),
                   call.optional_limit(values[2]), call.budget);
}

Value find_method(const Call& call) {
    const std::string_view text = self(call).bytes();
    const std::size_t offset = find_part(text, call.bind({"sub"})[0].text_for(call.name).bytes(), 0, call.budget);
    if (offset == std::string_view::npos) return std::int64_t{-1};
    return static_cast<std::int64_t>(count_characters(text.substr(0, offset)));
}

Value join_method(const Call& call) {
    return join(items_of(call.bind({"iterable"})[0], call.budget)->items, self(call), call.budget);
}

Value format_method(const Call& call) { return format_braces(self(call), call.arguments, call.budget); }

Value count_method(const Call& call) {
    const Value part = call.bind({"sub"})[0];
    return std::int64_t{std::ssize(split(self(call), &part.text_for(call.name), -1, call.budget)) - 1};
}

// removeprefix and removesuffix.
Value remove_method(const Call& call) {
    const Value given = call.bind({"affix"})[0];
    const std::string_view affix = given.text_for(call.name).bytes();
    const Text& text = self(call);
    if (call.name == "removeprefix") return text.part(text.bytes().starts_with(affix) ? affix.size() : 0, text.size());
    return text.part(0, text.size() - (text.bytes().ends_with(affix) ? affix.size() : 0));
}

Value splitlines_method(const Call& call) {
    if (call.bind({"keepends"})[0].truthy()) reject("splitlines with keepends is not supported");
    const Text line_end("\n");
    Text text = self(call);
    for (const char* other : {"\r\n", "\r"}) text = replace(text, Text(other), line_end, -1, call.budget);
    Values lines = split(text, &line_end, -1, call.budget);
    if (!lines.back().truthy()) lines.pop_back();
    return lines;
}

constexpr std::array string_methods = {
    Builtin{"capitalize", case_method<LetterCase::capitalized>},
    Builtin{"count", count_method},
    Builtin{"endswith", affix_method},
    Builtin{"find", find_method},
    Builtin{"format", format_method},
    Builtin{"join", join_method},
    Builtin{"lower", case_method<LetterCase::lower>},
    Builtin{"lstrip", strip_method<Side::left>},
    Builtin{"removeprefix", remove_method},
    Builtin{"removesuffix", remove_method},
    Builtin{"replace", replace_method},
    Builtin{"rstrip", strip_method<Side::right>},
    Builtin{"split", split_method},
    Builtin{"splitlines", splitlines_method},
    Builtin{"startswith", affix_method},
    Builtin{"strip", strip_method<Side::both>},
    Builtin{"title", case_method<LetterCase::title>},
    Builtin{"upper", case_method<LetterCase::upper>},
};

Value get_method(const Call& call) {
    const auto values = call.bind({"key", "default"});
    const Value* found = values[0].text() != nullptr ? call.subject.dict()->find(values[0].text()->bytes()) : nullptr;
    return found != nullptr ? *found : values[1];
}

Value entries_method(const Call& call) {
    const Vector<Dict::Entry>& entries = call.subject.dict()->entries();
    call.budget.spend(4 * sizeof(Value), entries.size());
    Values items;
    for (const auto& [key, value] : entries) {
        if (call.name == "items") {
            items.emplace_back(Values{key, value}, ListKind::tuple);
        } else {
            items.push_back(call.name == "keys" ? key : value);
        }
    }
    return items;
}

constexpr std::array dict_methods = {
    Builtin{"get", get_method},
    Builtin{"items", entries_method},
    Builtin{"keys", entries_method},
    Builtin{"values", entries_method},
};

const Builtin* find_method_of(const Value& object, std::string_view name) {
    if (object.text() != nullptr) return find_builtin(string_methods, name);
    return object.dict() != nullptr ? find_builtin(dict_methods, name) : nullptr;
}

}  // namespace

bool has_method(const Value& object, std::string_view name) { return find_method_of(object, name) != nullptr; }

Value call_method(const Call& call) {
    const Builtin* method = find_method_of(call.subject, call.name);
    if (method == nullptr) reject("the method '{}' of {} is not supported", call.name, call.subject.describe());
    if (call.subject.text() != nullptr) call.budget.spend(call.subject.weight());
    for (const Value& argument : call.arguments.positional) call.budget.spend(argument.weight());
    for (const auto& keyword : call.arguments.keywords) call.budget.spend(keyword.second.weight());
    return method->run(call);
}

}  // namespace qwenrt::jinja
