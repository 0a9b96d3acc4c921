#include <array>

#include "tokenizer/jinja/builtins.h"
#include "tokenizer/jinja/formatting.h"
#include "tokenizer/jinja/operators.h"
#include "tokenizer/jinja/printing.h"
#include "tokenizer/jinja/strings.h"

namespace qwenrt::jinja {
namespace {

// The arguments that a filter hands on to the test or filter that it names.
Arguments arguments_after(std::size_t count, const Call& call) {
    const Values& all = call.arguments.positional;
    call.budget.spend(sizeof(Value), all.size());
    return {{all.begin() + static_cast<std::ptrdiff_t>(std::min(count, all.size())), all.end()}};
}

// The string method of the same name, on the subject as text.
Value string_filter(const Call& call) {
    const Value text = to_text(call.subject, call.budget);
    return call_method({call.name == "trim" ? "strip" : call.name, text, call.arguments, call.budget});
}

Value default_filter(const Call& call) {
    const auto values = call.bind({"default_value", "boolean"});
    if (values[1].truthy() ? call.subject.truthy() : !call.subject.is<Undefined>()) return call.subject;
    return call.has_argument(0, "default_value") ? values[0] : Text();
}

Value length_filter(const Call& call) {
    if (const Text* text = call.subject.text()) {
        call.budget.spend(text->size());
        return static_cast<std::int64_t>(count_characters(text->bytes()));
    }
    return std::int64_t{std::ssize(items_of(call.subject, call.budget)->items)};
}

Value end_filter(const Call& call) {
    const auto list = items_of(call.subject, call.budget);
    if (list->items.empty()) return Undefined{String(call.name) + " item"};
    return call.name == "first" ? list->items.front() : list->items.back();
}

Value reverse_filter(const Call& call) {
    if (call.subject.text() != nullptr) return get_slice(call.subject, None{}, None{}, std::int64_t{-1}, call.budget);
    Values items = subject_items(call);
    std::ranges::reverse(items);
    return {std::move(items), ListKind::generator};
}

Value items_filter(const Call& call) { return call.subject.is<Undefined>() ? Value(Values()) : call_method(call); }

Value join_filter(const Call& call) {
    const auto values = call.bind({"d", "attribute"});
    Values items = subject_items(call);
    for (Value& item : items) item = follow(item, values[1], call);
    return join(items, values[0].is<None>() ? Text() : to_text(values[0], call.budget), call.budget);
}

Value map_filter(const Call& call) {
    Values items = call.subject.truthy() ? subject_items(call) : Values();
    if (call.arguments.positional.empty()) {
        const auto values = call.bind({"attribute", "default"});
        for (Value& item : items) {
            item = follow(item, values[0], call);
            if (item.is<Undefined>() && !values[1].is<None>()) item = values[1];
        }
    } else {
        const std::string_view name = call.arguments.positional[0].text_for("map").bytes();
        if (name == "map") reject("the filter 'map' within 'map' is not supported");
        Arguments rest = arguments_after(1, call);
        rest.keywords = call.arguments.keywords;
        for (Value& item : items) item = apply_filter({name, item, rest, call.budget});
    }
    return {std::move(items), ListKind::generator};
}

// select, reject, selectattr and rejectattr.
Value select_filter(const Call& call) {
    const Values& given = call.arguments.positional;
    const std::size_t test_at = call.name.ends_with("attr") ? 1 : 0;
    if (given.size() < test_at) reject("{} needs an attribute", call.name);
    const Arguments rest = arguments_after(test_at + 1, call);
    Values items = call.subject.truthy() ? subject_items(call) : Values();
    std::erase_if(items, [&](const Value& item) {
        const Value tested = test_at == 1 ? follow(item, given[0], call) : item;
        const bool passes = given.size() > test_at
                                ? apply_test({given[test_at].text_for(call.name).bytes(), tested, rest, call.budget})
                                : tested.truthy();
        return passes == call.name.starts_with("reject");
    });
    return {std::move(items), ListKind::generator};
}

// With the parameters of transformers' own filter, which replaces Jinja's.
Value tojson_filter(const Call& call) {
    const auto values = call.bind({"ensure_ascii", "indent", "separators", "sort_keys"});
    JsonStyle style{.sort_keys = values[3].truthy(), .ensure_ascii = values[0].truthy()};
    if (!values[1].is<None>()) {
        const Value indent = values[1].text() ? values[1] : calculate("*", Text(" "), values[1], call.budget);
        style.indent = to_text(indent, call.budget);
        style.after_item = Text(",");
    }
    if (!values[2].is<None>()) {
        const List* separators = values[2].list();
        if (separators == nullptr || separators->items.size() != 2) reject("tojson needs two separators");
        style.after_item = to_text(separators->items[0], call.budget);
        style.after_key = to_text(separators->items[1], call.budget);
    }
    return to_json(call.subject, style, call.budget);
}

Value format_filter(const Call& call) {
    const auto& [positional, keywords] = call.arguments;
    if (!positional.empty() && !keywords.empty()) reject("format takes positional or keyword arguments, not both");
    const Value values = keywords.empty() ? Value(positional, ListKind::tuple)
                                          : call_function({"dict", {}, call.arguments, call.budget});
    return format_percent(to_text(call.subject, call.budget), values, call.budget);
}

Value indent_filter(const Call& call) {
    const auto values = call.bind({"width", "first", "blank"});
    const Value width = values[0].is<None>() ? Value(std::int64_t{4}) : values[0];
    const Value indent = width.text() != nullptr ? width : calculate("*", Text(" "), width, call.budget);
    const Text line_end("\n");
    Values lines = split(call.subject.text_for("indent"), &line_end, -1, call.budget);
    for (std::size_t index = 0; index < lines.size(); ++index) {
        const bool is_indented = index == 0 ? values[1].truthy() : values[2].truthy() || lines[index].truthy();
        if (is_indented) lines[index] = calculate("+", indent, lines[index], call.budget);
    }
    return join(lines, line_end, call.budget);
}

// Unlike the method, it starts a word only after whitespace, a hyphen or an opening bracket.
Value title_filter(const Call& call) {
    const Text text = to_text(call.subject, call.budget);
    call.budget.spend_on_characters(text.size());
    Text result;
    for (std::size_t begin = 0, end = 0; begin < text.size(); begin = end) {
        call.budget.step();
        end = std::min(text.bytes().find_first_of("-({[< \t\r\n", begin), text.size() - 1) + 1;
        result.append(change_case(text.part(begin, end), LetterCase::capitalized));
    }
    return result;
}

Value text_filter(const Call& call) { return to_text(call.subject, call.budget); }
Value list_filter(const Call& call) { return subject_items(call); }

constexpr std::array filters = {
    Builtin{"capitalize", string_filter}, Builtin{"count", length_filter},      Builtin{"d", default_filter},
    Builtin{"default", default_filter},   Builtin{"first", end_filter},         Builtin{"items", items_filter},
    Builtin{"join", join_filter},         Builtin{"last", end_filter},          Builtin{"length", length_filter},
    Builtin{"list", list_filter},         Builtin{"lower", string_filter},      Builtin{"map", map_filter},
    Builtin{"reject", select_filter},     Builtin{"rejectattr", select_filter}, Builtin{"replace", string_filter},
    Builtin{"reverse", reverse_filter},   Builtin{"safe", text_filter},         Builtin{"select", select_filter},
    Builtin{"selectattr", select_filter}, Builtin{"string", text_filter},       Builtin{"tojson", tojson_filter},
    Builtin{"trim", string_filter},       Builtin{"upper", string_filter},      Builtin{"format", format_filter},
    Builtin{"indent", indent_filter},     Builtin{"title", title_filter},
};

}  // namespace

Value apply_filter(const Call& call) {
    const Builtin* filter = find_builtin(filters, call.name);
    if (filter == nullptr) filter = find_number_filter(call.name);
    if (filter == nullptr) filter = find_order_filter(call.name);
    if (filter == nullptr) reject("the filter '{}' is not supported", call.name);
    call.budget.step();
    // map() hands its arguments on for each item.
    call.budget.spend(sizeof(Value), call.arguments.positional.size() + call.arguments.keywords.size());
    return filter->run(call);
}

}  // namespace qwenrt::jinja
