// The JSON that tools print.
#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qwenrt::tools {

// A value, already written out on one line.
class Json {
public:
    using Fields = std::vector<std::pair<std::string, Json>>;

    // NOLINTBEGIN(google-explicit-constructor): fields are written as {"name", value}.
    Json(std::string_view text);
    Json(const std::string& text) : Json(std::string_view(text)) {}
    Json(const char* text) : Json(std::string_view(text)) {}
    Json(bool value) : text_(value ? "true" : "false") {}
    Json(float value);
    Json(double value);
    Json(std::integral auto value) : text_(std::to_string(value)) {}

    template <class T>
    Json(const std::vector<T>& items) : text_("[") {
        for (const T& item : items) append(Json(item).text_);
        text_ += ']';
    }
    // NOLINTEND(google-explicit-constructor)

    static Json null();
    static Json object(const Fields& fields);

    [[nodiscard]] const std::string& text() const { return text_; }
    // The same, but a string comes without its quotes and escapes.
    [[nodiscard]] std::string plain_text() const;

private:
    Json() = default;
    void append(std::string_view item);

    std::string text_;
};

}  // namespace qwenrt::tools
