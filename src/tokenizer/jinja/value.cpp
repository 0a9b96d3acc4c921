#include "tokenizer/jinja/value.h"

#include <algorithm>
#include <array>
#include <limits>

#include "tokenizer/jinja/limits.h"

namespace qwenrt::jinja {
namespace {

const Extent* extent_of(const Value& value) {
    if (const List* list = value.list()) return &list->extent;
    if (const Dict* dict = value.dict()) return &dict->extent();
    return nullptr;
}

}  // namespace

Value::Value(Text text) : data_(share(std::move(text))) {}
Value::Value(Dict dict) : data_(share(std::move(dict))) {}

Value::Value(Values items, ListKind kind) {
    List list{std::move(items), kind};
    for (const Value& item : list.items) list.extent.include(item);
    data_ = share(std::move(list));
}

Value::Value(const Value&) = default;
Value::Value(Value&&) noexcept = default;
Value& Value::operator=(const Value&) = default;
Value& Value::operator=(Value&&) noexcept = default;
Value::~Value() = default;

std::optional<std::int64_t> Value::integer() const {
    if (const auto* flag = get<bool>()) return *flag ? 1 : 0;
    if (const auto* whole = get<std::int64_t>()) return *whole;
    return std::nullopt;
}

std::optional<double> Value::number() const {
    if (const auto whole = integer()) return static_cast<double>(*whole);
    if (const auto* real = get<double>()) return *real;
    return std::nullopt;
}

const Text& Value::text_for(std::string_view user) const {
    if (text() == nullptr) reject("{} needs a string, not {}", user, describe());
    return *text();
}

std::int64_t Value::integer_for(std::string_view user) const {
    const auto whole = integer();
    if (!whole) reject("{} needs an integer, not {}", user, describe());
    return *whole;
}

bool Value::truthy() const {
    if (const auto real = number()) return *real != 0;
    if (text() != nullptr) return text()->size() != 0;
    if (list() != nullptr) return !list()->items.empty() || list()->kind == ListKind::generator;
    if (dict() != nullptr) return !dict()->entries().empty();
    return !is<None>() && !is<Undefined>();
}

std::string Value::describe() const {
    if (const auto* undefined = get<Undefined>()) return fmt::format("the undefined '{}'", undefined->name);
    constexpr std::array<std::string_view, std::variant_size_v<Data>> names = {
        "none",     "",       "a boolean", "an integer",  "a float", "an integer beyond 64 bits",
        "a string", "a list", "a dict",    "a namespace", "a loop",  "a function",
    };
    return std::string(names[data_.index()]);
}

std::size_t Value::weight() const {
    if (text() != nullptr) return text()->size();
    if (const auto* huge = get<HugeInteger>()) return huge->digits.size();
    const Extent* extent = extent_of(*this);
    return extent != nullptr ? extent->weight : 0;
}

void Extent::include(const Value& item) {
    require_storable(item);
    // A list that holds another twice can double its weight at each level, so the sum saturates.
    weight = std::min(weight + sizeof(Value) + item.weight(), std::numeric_limits<std::size_t>::max() / 4);
    if (const Extent* inner = extent_of(item)) depth = std::max(depth, inner->depth + 1);
    if (depth > 2 * max_nesting) reject("values nest deeper than the limit of {}", 2 * max_nesting);
}

void Dict::set(const Value& key, Value value) {
    extent_.include(key);
    extent_.include(value);
    const auto [position, is_new] = positions_.try_emplace(key.text_for("a dict key").bytes(), entries_.size());
    if (is_new) {
        entries_.push_back({key, std::move(value)});
    } else {
        entries_[position->second].value = std::move(value);
    }
}

const Value* Dict::find(std::string_view key) const {
    const auto position = positions_.find(key);
    return position == positions_.end() ? nullptr : &entries_[position->second].value;
}

void require_storable(const Value& value) {
    if (value.is<Namespace>() || value.is<Loop>()) {
        reject("{} inside another value is not supported", value.describe());
    }
}

}  // namespace qwenrt::jinja
