#include "tokenizer/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>

#include "tokenizer/jinja/formatting.h"
#include "tokenizer/jinja/printing.h"
#include "tokenizer/jinja/strings.h"

namespace qwenrt::jinja {
namespace {

constexpr std::size_t fmod_cost = 2048;  // it may loop once for each value of the exponent

[[noreturn]] void reject_operands(std::string_view symbol, const Value& left, const Value& right) {
    reject("'{}' is not supported between {} and {}", symbol, left.describe(), right.describe());
}

// Python rounds quotients down, so a remainder has the divisor's sign.
template <class Number>
bool needs_rounding_down(Number remainder, Number divisor) {
    return remainder != 0 && (remainder < 0) != (divisor < 0);
}

std::int64_t calculate_integers(std::string_view symbol, std::int64_t left, std::int64_t right) {
    std::int64_t result = 1;
    bool overflow = false;
    if (symbol == "+") {
        overflow = __builtin_add_overflow(left, right, &result);
    } else if (symbol == "-") {
        overflow = __builtin_sub_overflow(left, right, &result);
    } else if (symbol == "*" || (symbol == "//" && right == -1)) {
        overflow = __builtin_mul_overflow(left, right, &result);
    } else if (symbol == "**") {
        // Past 64 factors only the parity matters: the product is 0, 1, -1 or too large.
        for (std::int64_t i = std::min(right, 64 + (right % 2)); i > 0; --i) {
            overflow |= __builtin_mul_overflow(result, left, &result);
        }
    } else {
        const std::int64_t remainder = right == -1 ? 0 : left % right;
        const bool down = needs_rounding_down(remainder, right);
        result = symbol == "%" ? remainder + (down ? right : 0) : (left / right) - (down ? 1 : 0);
    }
    if (overflow) reject("{} {} {} is beyond 64 bits, which is not supported", left, symbol, right);
    return result;
}

double calculate_floats(std::string_view symbol, double left, double right) {
    if (symbol == "+") return left + right;
    if (symbol == "-") return left - right;
    if (symbol == "*") return left * right;
    if (symbol == "/") return left / right;
    if (symbol == "**") return std::pow(left, right);
    double remainder = std::fmod(left, right);
    if (needs_rounding_down(remainder, right)) remainder += right;
    return symbol == "%" ? remainder : std::round((left - remainder) / right);
}

Value calculate_numbers(std::string_view symbol, const Value& left, const Value& right) {
    if ((symbol == "/" || symbol == "//" || symbol == "%") && !right.truthy()) reject("division by zero");
    if (left.integer() && right.integer() && symbol != "/" && (symbol != "**" || *right.integer() >= 0)) {
        return calculate_integers(symbol, *left.integer(), *right.integer());
    }
    return calculate_floats(symbol, *left.number(), *right.number());
}

Value concatenate(const List& left, const List& right, Budget& budget) {
    budget.spend(sizeof(Value), left.items.size() + right.items.size());
    Values items = left.items;
    items.insert(items.end(), right.items.begin(), right.items.end());
    return {std::move(items), left.kind};
}

Value repeat(const Value& sequence, std::int64_t times, Budget& budget) {
    const auto count = sequence.truthy() ? static_cast<std::size_t>(std::max<std::int64_t>(times, 0)) : 0;
    budget.spend(sequence.weight(), count);
    budget.spend_on_characters(count);
    if (const List* list = sequence.list()) {
        Values items;
        for (std::size_t i = 0; i < count; ++i) items.insert(items.end(), list->items.begin(), list->items.end());
        return {std::move(items), list->kind};
    }
    Text text;
    for (std::size_t i = 0; i < count; ++i) text.append(*sequence.text());
    return text;
}

bool equal(const Value& left, const Value& right) {
    if (left.integer() && right.integer()) return left.integer() == right.integer();
    if (left.number() && right.number()) return left.number() == right.number();
    if (left.text() && right.text()) return left.text()->bytes() == right.text()->bytes();
    if (left.list() && right.list()) {
        return left.list()->kind == right.list()->kind &&
               std::ranges::equal(left.list()->items, right.list()->items, equal);
    }
    if (left.dict() && right.dict()) {
        return left.dict()->entries().size() == right.dict()->entries().size() &&
               std::ranges::all_of(left.dict()->entries(), [&](const Dict::Entry& entry) {
                   const Value* other = right.dict()->find(entry.key.text()->bytes());
                   return other != nullptr && equal(entry.value, *other);
               });
    }
    if (left.is<HugeInteger>() && right.is<HugeInteger>()) {
        return left.get<HugeInteger>()->digits == right.get<HugeInteger>()->digits;
    }
    if (left.is<Namespace>() && right.is<Namespace>()) return *left.get<Namespace>() == *right.get<Namespace>();
    return (left.is<None>() && right.is<None>()) || (left.is<Undefined>() && right.is<Undefined>());
}

bool contains(const Value& container, const Value& item, Budget& budget) {
    if (const Dict* dict = container.dict()) return item.text() && dict->find(item.text()->bytes()) != nullptr;
    budget.spend(container.weight());
    if (const Text* text = container.text()) {
        return find_part(text->bytes(), item.text_for("'in' a string").bytes(), 0, budget) != std::string_view::npos;
    }
    if (const List* list = container.list()) {
        return std::ranges::any_of(list->items, [&](const Value& other) { return equal(item, other); });
    }
    if (!container.is<Undefined>()) reject_operands("in", item, container);
    return false;
}

std::partial_ordering order(std::string_view symbol, const Value& left, const Value& right) {
    if (left.integer() && right.integer()) return *left.integer() <=> *right.integer();
    if (left.number() && right.number()) return *left.number() <=> *right.number();
    if (left.text() && right.text()) return left.text()->bytes() <=> right.text()->bytes();
    reject_operands(symbol, left, right);
}

}  // namespace

Value calculate(std::string_view symbol, const Value& left, const Value& right, Budget& budget) {
    if (symbol == "~" || (symbol == "+" && left.text() && right.text())) {
        Text text;
        if (left.text() && right.text()) text.reserve(left.weight() + right.weight());
        append_text(text, left, budget);
        append_text(text, right, budget);
        return text;
    }
    if (symbol == "%" && left.text()) return format_percent(*left.text(), right, budget);
    if ((symbol == "%" || symbol == "//") && (left.is<double>() || right.is<double>())) budget.spend(fmod_cost);
    if (left.number() && right.number()) return calculate_numbers(symbol, left, right);
    if (symbol == "+" && left.list() && right.list()) return concatenate(*left.list(), *right.list(), budget);
    if (symbol == "*" && (left.text() || left.list()) && right.integer()) return repeat(left, *right.integer(), budget);
    if (symbol == "*" && (right.text() || right.list()) && left.integer())
        return repeat(right, *left.integer(), budget);
    reject_operands(symbol, left, right);
}

bool compare(std::string_view symbol, const Value& left, const Value& right, Budget& budget) {
    budget.spend(std::min(left.weight(), right.weight()));
    if (symbol == "==" || symbol == "!=") return equal(left, right) == (symbol == "==");
    if (symbol == "in" || symbol == "not in") return contains(right, left, budget) == (symbol == "in");
    const std::partial_ordering ordering = order(symbol, left, right);
    if (std::is_eq(ordering)) return symbol.ends_with('=');
    return symbol.starts_with('<') ? std::is_lt(ordering) : std::is_gt(ordering);
}

}  // namespace qwenrt::jinja
