// The Python values that templates work with. All but namespaces are immutable, so copies share their contents.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "tokenizer/jinja/text.h"

namespace qwenrt::jinja {

class Value;
class Dict;
struct List;
struct Statement;

struct Undefined {
    String name;  // what was looked up, for messages
};

struct None {};

// A JSON integer beyond 64 bits, which can only be printed.
struct HugeInteger {
    String digits;
};

// A macro, or else a built-in function or method.
struct Function {
    String name;
    const Statement* macro = nullptr;
};

// The `loop` variable.
struct Loop {
    std::shared_ptr<const List> list;
    std::size_t index = 0;
};

template <class Key, class T>
using Map = std::map<Key, T, std::less<>, Counted<std::pair<const Key, T>>>;

using Values = Vector<Value>;
using Variables = Map<std::string, Value>;
using Namespace = std::shared_ptr<Variables>;

enum class ListKind { list, tuple, generator };

class Value {
public:
    using Data = std::variant<None, Undefined, bool, std::int64_t, double, HugeInteger, std::shared_ptr<const Text>,
                              std::shared_ptr<const List>, std::shared_ptr<const Dict>, Namespace, Loop, Function>;

    Value() = default;
    template <class T>
    requires(!std::is_same_v<T, Value> && std::is_constructible_v<Data, T>) Value(T value) : data_(std::move(value)) {}
    Value(Text text);
    Value(Dict dict);
    Value(Values items, ListKind kind = ListKind::list);

    // Out of line: inlined at every use, the variant's copies double the time to compile.
    Value(const Value&);
    Value(Value&&) noexcept;
    Value& operator=(const Value&);
    Value& operator=(Value&&) noexcept;
    ~Value();

    template <class T>
    [[nodiscard]] bool is() const {
        return std::holds_alternative<T>(data_);
    }
    // These return null for a value of another type.
    template <class T>
    [[nodiscard]] const T* get() const {
        return std::get_if<T>(&data_);
    }
    [[nodiscard]] const Text* text() const { return shared<Text>(); }
    [[nodiscard]] const List* list() const { return shared<List>(); }
    [[nodiscard]] const Dict* dict() const { return shared<Dict>(); }
    // Booleans are integers, and integers are numbers, as in Python.
    [[nodiscard]] std::optional<std::int64_t> integer() const;
    [[nodiscard]] std::optional<double> number() const;

    // These throw for a value of another type. `user` names the operation.
    [[nodiscard]] const Text& text_for(std::string_view user) const;
    [[nodiscard]] std::int64_t integer_for(std::string_view user) const;

    [[nodiscard]] bool truthy() const;
    // The type, or the name that is undefined, for messages.
    [[nodiscard]] std::string describe() const;
    // About how many bytes a walk over the whole value reads.
    [[nodiscard]] std::size_t weight() const;

private:
    template <class T>
    [[nodiscard]] const T* shared() const {
        const auto* pointer = get<std::shared_ptr<const T>>();
        return pointer != nullptr ? pointer->get() : nullptr;
    }

    Data data_;
};

// Totals over a container's contents. They bound every recursion over a value, its destructor's too.
struct Extent {
    std::size_t weight = 0;
    int depth = 1;

    void include(const Value& item);
};

struct List {
    Values items;
    ListKind kind = ListKind::list;
    Extent extent = {};
};

// String keys, in the order of insertion.
class Dict {
public:
    struct Entry {
        Value key, value;
    };

    void set(const Value& key, Value value);
    [[nodiscard]] const Value* find(std::string_view key) const;
    [[nodiscard]] const Vector<Entry>& entries() const { return entries_; }
    [[nodiscard]] const Extent& extent() const { return extent_; }

private:
    Vector<Entry> entries_;
    Map<std::string_view, std::size_t> positions_;  // views of the keys' shared text
    Extent extent_;
};

// Throws for a namespace or a loop. With none of them inside another value, there can be no cycle.
void require_storable(const Value& value);

}  // namespace qwenrt::jinja
