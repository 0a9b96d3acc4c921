// Fills typed fields from named options.
#pragma once

#include <charconv>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/base/ascii.h"
#include "core/base/fail.h"
#include "qwenrt/named_options.h"

namespace qwenrt {

template <class T>
struct Unwrapped {
    using Type = T;
};
template <class T>
struct Unwrapped<std::optional<T>> {
    using Type = T;
};

// One option. Offer it every field in turn: the one with its name takes the value.
class OptionReader {
public:
    template <class T>
    using Words = std::initializer_list<std::pair<std::string_view, T>>;

    // `offer_fields` runs once for each option.
    static void read_all(std::span<const NamedOption> named, std::string_view purpose, const auto& offer_fields) {
        for (const auto& [name, value] : named) {
            OptionReader option(name, value);
            offer_fields(option);
            if (!option.taken_) fail(ErrorCode::invalid_argument, "'{:.100}' is not an option for {}", name, purpose);
        }
    }

    // Takes the option if it has this name.
    bool is(std::string_view name) {
        taken_ |= name == name_;
        return name == name_;
    }

    [[nodiscard]] std::string_view value() const { return value_; }

    // `words` are all the values of an enumeration, or further spellings of a number.
    template <class Field, class T = typename Unwrapped<Field>::Type>
    void field(std::string_view name, Field& target, Words<std::type_identity_t<T>> words = {}) {
        if (is(name)) target = parse<T>(value_, words);
    }
    template <class T>
    void list(std::string_view name, std::vector<T>& target, Words<T> words = {}) {
        if (is(name)) target.push_back(parse<T>(value_, words));
    }

    template <class T>
    [[nodiscard]] T parse(std::string_view text, Words<T> words = {}) const {
        std::string choices;
        for (const auto& [word, meaning] : words) {
            if (word == ascii_lower(text)) return meaning;
            choices += fmt::format("{}{}", choices.empty() ? "" : ", ", word);
        }
        if constexpr (std::is_same_v<T, bool>) {
            if (text != "true" && text != "false") reject("true or false");
            return text == "true";
        } else if constexpr (std::is_enum_v<T>) {
            reject(fmt::format("one of {}", choices));
        } else if constexpr (std::is_arithmetic_v<T>) {
            T number{};
            const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
            if (error == std::errc() && end == text.data() + text.size()) return number;
            const char* kind = std::is_floating_point_v<T> ? "a number"
                               : std::is_signed_v<T>       ? "a whole number of at most 32 bits"
                                                           : "a whole number from 0 up, of at most 64 bits";
            reject(fmt::format("{}{}{}", kind, choices.empty() ? "" : ", or one of ", choices));
        } else {
            return T(text);
        }
    }

    [[noreturn]] void reject(std::string_view requirement) const {
        fail(ErrorCode::invalid_argument, "{} is '{:.100}', but must be {}", name_, value_, requirement);
    }

private:
    OptionReader(std::string_view name, std::string_view value) : name_(name), value_(value) {}

    std::string_view name_;
    std::string_view value_;
    bool taken_ = false;
};

}  // namespace qwenrt
