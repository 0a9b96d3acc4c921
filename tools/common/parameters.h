// Typed access to a user's JSON. Everything here throws a ParameterError.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/json.h"

namespace qwenrt::tools {

struct ParameterError : std::runtime_error {
    ParameterError(const char* fault, const std::string& message, std::string where = "")
        : std::runtime_error(message), code(fault), path(std::move(where)) {}

    const char* code;  // OpenAI's, such as "invalid_value"
    std::string path;
};

// A value inside a document, with its path such as "messages[2].role".
class Parameter {
public:
    static Parameter parse(std::string_view text);

    // Nothing for a field that is absent or null.
    std::optional<Parameter> find(const std::string& name);
    Parameter at(const std::string& name);
    // Refuses the field unless it is absent, or the JSON text `neutral`.
    void allow_only(const std::string& name, std::string_view neutral);
    // Refuses any field that has not been asked for, and is not one of `harmless`.
    void refuse_others(std::initializer_list<std::string_view> harmless = {}) const;

    [[nodiscard]] const std::string& path() const { return path_; }
    [[nodiscard]] bool is_text() const;
    [[nodiscard]] bool is_list() const;
    [[nodiscard]] bool is_integer() const;
    [[nodiscard]] const std::string& text() const;
    [[nodiscard]] bool flag() const;
    [[nodiscard]] int integer(int least, int most) const;
    // Any 64-bit integer; a negative one wraps around.
    [[nodiscard]] std::uint64_t bits() const;
    [[nodiscard]] float number(float least, float most) const;
    [[nodiscard]] std::vector<Parameter> items() const;
    // An object's, null ones too.
    [[nodiscard]] std::vector<std::pair<std::string, Parameter>> fields() const;
    [[nodiscard]] std::string json() const;

    // `requirement` follows "must be".
    [[noreturn]] void reject(std::string_view requirement) const;
    [[noreturn]] void unsupported(std::string_view remedy) const;

private:
    Parameter(std::shared_ptr<const Json> value, std::string path) : value_(std::move(value)), path_(std::move(path)) {}
    [[nodiscard]] std::string path_to(std::string_view name) const;

    std::shared_ptr<const Json> value_;  // owns the whole document
    std::string path_;
    std::set<std::string> asked_;
};

}  // namespace qwenrt::tools
