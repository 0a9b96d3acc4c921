// Named values from GGUF metadata or a JSON file, checked as they are asked for.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "qwenrt/error.h"

namespace qwenrt {

// A file's text made safe for a message: quoted, escaped and short.
std::string excerpt(std::string_view text);

// A setting, and the value at which it does nothing.
struct NeutralSetting {
    std::string_view key;
    double value = 0;
};

// A getter returns nothing for a key that is absent or null, and throws bad_file for another type or range.
class Settings {
public:
    struct Null {};
    struct Compound {};  // an object, or a list that no getter reads
    using Value = std::variant<Null, Compound, bool, std::int64_t, double, std::string, std::vector<std::string>,
                               std::vector<std::int64_t>, std::vector<float>>;

    explicit Settings(std::string source) : source_(std::move(source)) {}

    // A nested object's members get dotted keys, such as "rope_scaling.factor".
    static Settings from_json_file(const std::filesystem::path& path);

    // False if the key was already there.
    bool add(std::string key, Value value);

    // Gives each key that begins with `prefix` a twin without it, which replaces any such key but those `kept`.
    void hoist(std::string_view prefix, std::initializer_list<std::string_view> kept);

    [[nodiscard]] const std::string& source() const { return source_; }
    [[nodiscard]] bool has(std::string_view key) const { return find(key) != nullptr; }
    [[nodiscard]] bool is_null(std::string_view key) const { return values_.contains(key) && !has(key); }
    // Whether the key is there with another value. False, an empty string and an empty list count as 0.
    [[nodiscard]] bool departs_from(const NeutralSetting& neutral) const;
    // What follows `prefix` in the keys that have it and a value.
    [[nodiscard]] std::vector<std::string> keys_after(std::string_view prefix) const;

    [[nodiscard]] std::optional<bool> flag(std::string_view key) const;
    [[nodiscard]] std::optional<int> integer(std::string_view key, int least, int most) const;
    [[nodiscard]] int required_integer(std::string_view key, int least, int most) const;
    [[nodiscard]] std::optional<double> number(std::string_view key, double least, double most) const;
    [[nodiscard]] double required_number(std::string_view key, double least, double most) const;
    [[nodiscard]] std::optional<std::string> text(std::string_view key) const;
    // The name of a type or a method, in lower case.
    [[nodiscard]] std::optional<std::string> word(std::string_view key) const;
    [[nodiscard]] std::string required_word(std::string_view key) const;
    [[nodiscard]] const std::vector<std::string>& texts(std::string_view key) const;
    [[nodiscard]] std::vector<std::string> text_or_texts(std::string_view key) const;
    // Moves the list out, since a vocabulary is large.
    std::vector<std::string> take_texts(std::string_view key);
    [[nodiscard]] std::vector<int> integers(std::string_view key) const;
    [[nodiscard]] std::vector<float> floats(std::string_view key) const;
    void check_compound(std::string_view key) const;

    // Throws "SOURCE: KEY is VALUE, but OBJECTION".
    [[noreturn]] void reject(ErrorCode code, std::string_view key, std::string_view objection) const;

private:
    [[nodiscard]] const Value* find(std::string_view key) const;
    template <class T>
    const T* get(std::string_view key, std::string_view expected) const;
    template <class T>
    T require(std::string_view key, std::optional<T> value) const;

    std::string source_;
    std::map<std::string, Value, std::less<>> values_;
};

}  // namespace qwenrt
