// Filters, tests, methods and functions. One that is not implemented throws with its name.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tokenizer/jinja/limits.h"
#include "tokenizer/jinja/value.h"

namespace qwenrt::jinja {

struct Arguments {
    Values positional = {};
    std::vector<std::pair<std::string, Value>> keywords = {};
};

struct Call {
    std::string_view name;
    const Value& subject;  // what is filtered or tested, or whose method it is
    const Arguments& arguments;
    Budget& budget;

    // One value for each of `parameters`; none for one that was not given. Throws for arguments left over.
    [[nodiscard]] Values bind(std::initializer_list<std::string_view> parameters) const;
    // Tells an argument of none from one that was left out.
    [[nodiscard]] bool has_argument(std::size_t position, std::string_view keyword) const;
    // Null for none.
    [[nodiscard]] const Text* optional_text(const Value& argument) const;
    // -1 for none.
    [[nodiscard]] std::int64_t optional_limit(const Value& argument) const;
};

Values subject_items(const Call& call);
// Follows a dotted path such as "function.name", or an index. None leads to the value itself.
Value follow(Value value, const Value& path, const Call& call);

Value apply_filter(const Call& call);
bool apply_test(const Call& call);
Value call_method(const Call& call);
Value call_function(const Call& call);

bool has_method(const Value& object, std::string_view name);
bool has_function(std::string_view name);

struct Builtin {
    std::string_view name;
    Value (*run)(const Call&);
};

const Builtin* find_number_filter(std::string_view name);
const Builtin* find_order_filter(std::string_view name);

template <class Table>
const Builtin* find_builtin(const Table& table, std::string_view name) {
    const auto found = std::ranges::find(table, name, &Builtin::name);
    return found == std::end(table) ? nullptr : &*found;
}

}  // namespace qwenrt::jinja
