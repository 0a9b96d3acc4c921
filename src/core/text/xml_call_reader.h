#pragma once

#include <array>
#include <string>
#include <string_view>

#include "core/text/call_reader.h"
#include "core/text/json_repairer.h"
#include "core/text/tool_schemas.h"

namespace qwenrt {

inline constexpr std::string_view function_open = "<function=";
inline constexpr std::string_view function_close = "</function>";
inline constexpr std::string_view parameter_open = "<parameter=";
inline constexpr std::string_view parameter_close = "</parameter>";
inline constexpr std::array value_enders{parameter_close, function_close, parameter_open, call_close};

// Writes a parameter's text as JSON: as the value that it spells, if the schema allows that type, or else as a string.
class TypedValue {
public:
    explicit TypedValue(JsonTypes types = {}) : types_(std::move(types)) {}

    void push(std::string_view text, std::string& json);
    // False if a value that has been written in part turns out not to be JSON.
    bool finish(std::string& json);
    // Whether the text so far is a list or an object that ends inside one of its strings.
    [[nodiscard]] bool in_inner_string() const { return form_ != Form::string && parses_ && parsed_.in_string(); }

private:
    enum class Form { undecided, string, other };

    void begin_string(std::string& json);

    JsonTypes types_;
    Form form_ = Form::undecided;
    std::string text_;  // while undecided
    JsonRepairer parsed_;
    bool parses_ = true;
    std::size_t written_ = 0;  // bytes of `parsed_`
};

// Reads Qwen3-Coder's  <function=f> <parameter=a> x </parameter> </function>,  from its first bracket on.
class XmlCallReader final : public CallReader {
public:
    // `tools` must outlive the reader. With `only_offered`, the name must be among them.
    XmlCallReader(const ToolSchemas& tools, bool only_offered) : tools_(tools), only_offered_(only_offered) {}

    bool push(char byte) override;
    bool finish(bool repairs) override;

private:
    enum class State { name, between, key, value, after_value, whole, broken };

    State read_name();
    State read_key();
    State read_value();
    State read_tag();
    State leave_value(State next);
    void pass_value(std::size_t bytes);
    [[nodiscard]] std::size_t before_line_end(std::size_t end) const;
    [[nodiscard]] bool begins_line(std::size_t at) const;

    const ToolSchemas& tools_;
    bool only_offered_;
    State state_ = State::name;
    std::string held_;
    std::size_t tag_ = 0;        // where in `held_` the next tag starts
    std::size_t value_end_ = 0;  // likewise, the tag that may have ended a value
    bool value_began_ = false;
    bool has_crlf_ = false;  // before the value, so a carriage return after it is the form's too
    TypedValue value_;
};

}  // namespace qwenrt
