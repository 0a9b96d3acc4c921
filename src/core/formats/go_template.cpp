#include "core/formats/go_template.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/ascii.h"

namespace qwenrt {
namespace {

// Ollama joins neighbouring messages of one role, and runs the template once for each turn.
constexpr std::string_view turn_loop = R"(
{%- set next = namespace(System="", Prompt="", Response="") -%}
{%- for message in messages -%}
  {%- if (next.Response and message.role != "assistant") or (next.Prompt and message.role == "system") -%}
    {{- turn(next.System, next.Prompt, next.Response, true) -}}
    {%- set next.System = "" -%}{%- set next.Prompt = "" -%}{%- set next.Response = "" -%}
  {%- endif -%}
  {%- if message.role == "system" -%}
    {%- set next.System = (next.System + "\n\n" if next.System else "") + message.content -%}
  {%- elif message.role == "user" -%}
    {%- set next.Prompt = (next.Prompt + "\n\n" if next.Prompt else "") + message.content -%}
  {%- elif message.role == "assistant" -%}
    {%- set next.Response = (next.Response + "\n\n" if next.Response else "") + message.content -%}
  {%- else -%}
    {{- raise_exception("Ollama's template has no place for the role " + message.role) -}}
  {%- endif -%}
{%- endfor -%}
{{- turn(next.System, next.Prompt, next.Response, false) -}}
)";

bool is_turn_field(std::string_view word) { return word == ".System" || word == ".Prompt" || word == ".Response"; }

// Builds the body of the macro `turn`.
class TurnMacro {
public:
    void add_text(std::string_view text) {
        if (text.empty()) return;
        std::string literal;
        for (const char byte : text) {
            if (byte == '\\' || byte == '"' || byte == '\r') literal += '\\';
            literal += byte == '\r' ? 'r' : byte;
        }
        print('"' + literal + '"');
    }

    // False for one that has no translation.
    bool add_action(std::string_view action) {
        if (action.starts_with("/*") && action.ends_with("*/")) return true;
        if (is_turn_field(action)) {
            print(action.substr(1));
            has_prompt_ |= action == ".Prompt";
            has_response_ |= action == ".Response";
        } else if (action.starts_with("if ") && is_turn_field(trim_start(action.substr(3)))) {
            body_ += fmt::format("{{% if {} %}}", trim_start(action.substr(3)).substr(1));
            ++depth_;
        } else if (action == "else" && depth_ > 0) {
            body_ += "{% else %}";
        } else if (action == "end" && depth_ > 0) {
            body_ += "{% endif %}";
            --depth_;
        } else {
            return false;
        }
        return true;
    }

    std::optional<std::string> finish() {
        if (depth_ > 0 || !has_prompt_) return std::nullopt;
        if (!has_response_) print("Response");
        return fmt::format("{{% macro turn(System, Prompt, Response, is_over) %}}{}{{% endmacro %}}{}", body_,
                           turn_loop);
    }

private:
    // The last turn ends where the response goes.
    void print(std::string_view value) {
        body_ += fmt::format("{{{{ {}{} }}}}", value, has_response_ ? " if is_over else \"\"" : "");
    }

    std::string body_;
    int depth_ = 0;
    bool has_prompt_ = false;
    bool has_response_ = false;
};

}  // namespace

std::optional<std::string> go_template_as_jinja(std::string_view source) {
    TurnMacro macro;
    for (std::size_t open = 0; (open = source.find("{{")) != std::string_view::npos;) {
        const std::size_t close = source.find("}}", open);
        if (close == std::string_view::npos) return std::nullopt;
        std::string_view text = source.substr(0, open);
        std::string_view action = source.substr(open + 2, close - open - 2);
        source.remove_prefix(close + 2);
        if (action.starts_with('-')) {
            action.remove_prefix(1);
            text = trim_end(text);
        }
        if (action.ends_with('-')) {
            action.remove_suffix(1);
            source = trim_start(source);
        }
        macro.add_text(text);
        if (!macro.add_action(trim(action))) return std::nullopt;
    }
    macro.add_text(source);
    return macro.finish();
}

}  // namespace qwenrt
