// Python's operators, and Jinja's forgiving lookups.
#pragma once

#include <memory>
#include <string_view>

#include "tokenizer/jinja/limits.h"
#include "tokenizer/jinja/value.h"

namespace qwenrt::jinja {

// One of + - * / // % ** ~.
Value calculate(std::string_view symbol, const Value& left, const Value& right, Budget& budget);
// One of == != < <= > >=, "in" or "not in".
bool compare(std::string_view symbol, const Value& left, const Value& right, Budget& budget);

// object.name and object[key]. What is missing is undefined; a lookup in an undefined value throws.
Value get_attribute(const Value& object, std::string_view name);
Value get_item(const Value& object, const Value& key, Budget& budget);
// object[start:stop:step], with none for a bound that is left out.
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step, Budget& budget);

// What a for loop visits: a list's items, a dict's keys or a string's characters.
std::shared_ptr<const List> items_of(const Value& value, Budget& budget);

}  // namespace qwenrt::jinja
