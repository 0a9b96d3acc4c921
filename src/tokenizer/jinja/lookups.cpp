// Attributes, items, slices and iteration.
#include <algorithm>
#include <optional>

#include "tokenizer/jinja/builtins.h"
#include "tokenizer/jinja/operators.h"
#include "tokenizer/jinja/strings.h"

namespace qwenrt::jinja {
namespace {

// Lookups are not charged by size, so the name that they keep for a message is short.
Undefined missing(std::string_view name) { return {String(name.size() <= max_name_bytes ? name : "item")}; }

Value loop_attribute(const Loop& loop, std::string_view name) {
    const Values& items = loop.list->items;
    const auto index = static_cast<std::int64_t>(loop.index);
    const std::int64_t length = std::ssize(items);
    if (name == "index0") return index;
    if (name == "index") return index + 1;
    if (name == "revindex0") return length - index - 1;
    if (name == "revindex") return length - index;
    if (name == "first") return index == 0;
    if (name == "last") return index + 1 == length;
    if (name == "length") return length;
    if (name == "previtem") return index > 0 ? items[loop.index - 1] : missing(name);
    if (name == "nextitem") return index + 1 < length ? items[loop.index + 1] : missing(name);
    reject("loop.{} is not supported", name);
}

// The characters of a string, or the items of a list.
class Sequence {
public:
    Sequence(const Value& value, Budget& budget) : value_(&value), budget_(&budget) {
        if (value.text() == nullptr) return;
        budget.spend_on_characters(value.text()->size());
        offsets_ = character_offsets(value.text()->bytes());
    }

    [[nodiscard]] std::int64_t size() const {
        return value_->text() != nullptr ? std::ssize(offsets_) - 1 : std::ssize(value_->list()->items);
    }

    [[nodiscard]] Value at(std::int64_t index) const {
        return value_->text() != nullptr ? take(index, 1, 1) : value_->list()->items[static_cast<std::size_t>(index)];
    }

    [[nodiscard]] Value take(std::int64_t first, std::int64_t count, std::int64_t step) const {
        const auto position = [=](std::int64_t i) { return static_cast<std::size_t>(first + (i * step)); };
        if (const Text* text = value_->text()) {
            Text result;
            for (std::int64_t i = 0; i < count; ++i) {
                result.append(*text, offsets_[position(i)], offsets_[position(i) + 1] - offsets_[position(i)]);
            }
            return result;
        }
        budget_->spend(sizeof(Value), static_cast<std::size_t>(count));
        Values items;
        for (std::int64_t i = 0; i < count; ++i) items.push_back(value_->list()->items[position(i)]);
        return {std::move(items), value_->list()->kind};
    }

private:
    const Value* value_;
    Budget* budget_;
    Vector<std::uint32_t> offsets_;
};

// Counts a negative bound from the end, and keeps it within the positions that a walk by `step` can start or stop at.
std::int64_t slice_bound(const Value& bound, std::int64_t size, std::int64_t step, bool is_start) {
    const std::int64_t lowest = step > 0 ? 0 : -1;
    const std::int64_t highest = step > 0 ? size : size - 1;
    if (bound.is<None>()) return is_start == (step > 0) ? lowest : highest;
    const std::int64_t index = bound.integer_for("a slice");
    return std::clamp(index < 0 ? index + size : index, lowest, highest);
}

}  // namespace

Value get_attribute(const Value& object, std::string_view name) {
    if (object.is<Undefined>()) reject("cannot look up '{}' in {}", name, object.describe());
    if (const auto* loop = object.get<Loop>()) return loop_attribute(*loop, name);
    if (has_method(object, name)) return Function{String(name)};
    if (const Dict* dict = object.dict()) {
        if (const Value* value = dict->find(name)) return *value;
    }
    if (const auto* space = object.get<Namespace>()) {
        if (const auto found = (*space)->find(name); found != (*space)->end()) return found->second;
    }
    return missing(name);
}

Value get_item(const Value& object, const Value& key, Budget& budget) {
    if (const Text* name = key.text()) {
        budget.spend(name->size());
        const Value* value = object.dict() != nullptr ? object.dict()->find(name->bytes()) : nullptr;
        return value != nullptr ? *value : get_attribute(object, name->bytes());
    }
    if (object.is<Undefined>()) reject("cannot look up an item in {}", object.describe());
    const std::optional<std::int64_t> index = key.integer();
    if (!index || (object.text() == nullptr && object.list() == nullptr)) return missing("item");
    const Sequence sequence(object, budget);
    if (*index < -sequence.size() || *index >= sequence.size()) return missing(fmt::format("item {}", *index));
    return sequence.at(*index < 0 ? *index + sequence.size() : *index);
}

Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step, Budget& budget) {
    if (object.text() == nullptr && object.list() == nullptr) reject("cannot slice {}", object.describe());
    const Sequence sequence(object, budget);
    const std::int64_t size = sequence.size();
    const std::int64_t stride = step.is<None>() ? 1 : std::clamp(step.integer_for("a slice"), -size - 1, size + 1);
    if (stride == 0) reject("a slice's step cannot be zero");
    const std::int64_t first = slice_bound(start, size, stride, true);
    const std::int64_t span = slice_bound(stop, size, stride, false) - first;
    const std::int64_t count = (span + stride - (stride > 0 ? 1 : -1)) / stride;  // rounded up
    return sequence.take(first, std::max<std::int64_t>(count, 0), stride);
}

std::shared_ptr<const List> items_of(const Value& value, Budget& budget) {
    if (const auto* list = value.get<std::shared_ptr<const List>>()) return *list;
    Values items;
    if (const Dict* dict = value.dict()) {
        budget.spend(sizeof(Value), dict->entries().size());
        for (const Dict::Entry& entry : dict->entries()) items.push_back(entry.key);
    } else if (value.text() != nullptr) {
        const Sequence characters(value, budget);
        budget.spend(sizeof(Value) + sizeof(Text), static_cast<std::size_t>(characters.size()));
        for (std::int64_t i = 0; i < characters.size(); ++i) items.push_back(characters.at(i));
    } else if (!value.is<Undefined>()) {
        reject("cannot iterate over {}", value.describe());
    }
    return items_of(std::move(items), budget);
}

}  // namespace qwenrt::jinja
