// The filters that compare a list's items.
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "tokenizer/jinja/builtins.h"
#include "tokenizer/jinja/operators.h"

namespace qwenrt::jinja {
namespace {

struct KeyOrder {
    Budget* budget;

    bool operator()(const Value& left, const Value& right) const {
        budget->step();
        return compare("<", left, right, *budget);
    }
};

Value sort_key(const Value& item, const Value& case_sensitive, const Value& attribute, const Call& call) {
    const Value key = follow(item, attribute, call);
    return key.text() != nullptr && !case_sensitive.truthy() ? call_method({"lower", key, {}, call.budget}) : key;
}

// Stable. A tree, unlike std::sort, is safe where NaN leaves no order.
Values sorted_items(const Values& items, bool reverses, const Value& case_sensitive, const Value& attribute,
                    const Call& call) {
    using Entry = std::pair<const Value, Value>;
    std::multimap<Value, Value, KeyOrder, Counted<Entry>> tree(KeyOrder{&call.budget});
    for (std::size_t index = 0; index < items.size(); ++index) {
        const Value& item = items[reverses ? items.size() - 1 - index : index];
        tree.emplace(sort_key(item, case_sensitive, attribute, call), item);
    }
    Values sorted;
    for (const Entry& entry : tree) sorted.push_back(entry.second);
    if (reverses) std::ranges::reverse(sorted);
    return sorted;
}

Value sort_filter(const Call& call) {
    const auto values = call.bind({"reverse", "case_sensitive", "attribute"});
    return sorted_items(subject_items(call), values[0].truthy(), values[1], values[2], call);
}

Value dictsort_filter(const Call& call) {
    const auto values = call.bind({"case_sensitive", "by", "reverse"});
    const bool by_value = !values[1].is<None>() && values[1].text_for("dictsort").bytes() == "value";
    const Value entries = call_method({"items", call.subject, {}, call.budget});
    return sorted_items(entries.list()->items, values[2].truthy(), values[0], std::int64_t{by_value ? 1 : 0}, call);
}

// min and max.
Value extreme_filter(const Call& call) {
    const auto values = call.bind({"case_sensitive", "attribute"});
    const Values sorted = sorted_items(subject_items(call), call.name == "max", values[0], values[1], call);
    return sorted.empty() ? Value(Undefined{String(call.name) + " item"}) : sorted.front();
}

// 1, 1.0 and true are equal, so they must print alike.
Value as_integer_if_whole(const Value& value) {
    if (const auto whole = value.integer()) return *whole;
    const auto real = value.number();
    const bool is_whole = real && *real == std::trunc(*real) && std::abs(*real) < 0x1p63;
    return is_whole ? Value(static_cast<std::int64_t>(*real)) : value;
}

Value unique_filter(const Call& call) {
    const auto values = call.bind({"case_sensitive", "attribute"});
    std::set<Value, KeyOrder, Counted<Value>> seen(KeyOrder{&call.budget});
    Values items = subject_items(call);
    std::erase_if(items, [&](const Value& item) {
        // Printed, keys of different types can be compared too.
        const Value key = Values{as_integer_if_whole(sort_key(item, values[0], values[1], call))};
        return !seen.insert(apply_filter({"string", key, {}, call.budget})).second;
    });
    return {std::move(items), ListKind::generator};
}

constexpr std::array order_filters = {
    Builtin{"dictsort", dictsort_filter}, Builtin{"max", extreme_filter},   Builtin{"min", extreme_filter},
    Builtin{"sort", sort_filter},         Builtin{"unique", unique_filter},
};

}  // namespace

const Builtin* find_order_filter(std::string_view name) { return find_builtin(order_filters, name); }

}  // namespace qwenrt::jinja
