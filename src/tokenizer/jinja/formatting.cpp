#include "tokenizer/jinja/formatting.h"

#include <cmath>
#include <optional>
#include <string>

#include "core/base/utf8.h"
#include "tokenizer/jinja/operators.h"
#include "tokenizer/jinja/printing.h"
#include "tokenizer/jinja/strings.h"

namespace qwenrt::jinja {
namespace {

struct FieldSpec {
    Text fill{" "};
    char align = 0;           // one of < > ^, or = for padding after the sign
    char number_align = '>';  // if `align` is 0
    char sign = 0;
    char grouping = 0;
    std::size_t width = 0;
    std::optional<std::size_t> precision;
    char type = 0;
};

// Reads a pattern from left to right.
struct PatternCursor {
    const Text& pattern;
    std::size_t at = 0;

    [[nodiscard]] std::string_view rest() const { return pattern.bytes().substr(at); }

    // The next byte if it is one of `bytes`, or else 0.
    char take(std::string_view bytes) {
        return !rest().empty() && bytes.find(rest().front()) != npos ? pattern.bytes()[at++] : '\0';
    }

    Text take_until(std::string_view bytes) {
        const std::size_t begin = at;
        at += std::min(rest().find_first_of(bytes), rest().size());
        return pattern.part(begin, at);
    }

    std::optional<std::size_t> take_number() {
        constexpr std::size_t most = 1'000'000;
        std::optional<std::size_t> number;
        while (const char digit = take("0123456789")) {
            number = (number.value_or(0) * 10) + (digit - '0');
            if (number > most) reject("a number in a format is beyond the limit of {}", most);
        }
        return number;
    }
};

std::string unsigned_digits(const Value& value, const FieldSpec& spec) {
    if (std::string_view("dxXob").find(spec.type) != npos || (spec.type == 0 && value.integer())) {
        const std::int64_t whole = value.integer_for("this format");
        const std::uint64_t size = whole < 0 ? -static_cast<std::uint64_t>(whole) : whole;
        return fmt::format(fmt::runtime(std::string("{:") + (spec.type == 0 ? 'd' : spec.type) + '}'), size);
    }
    const double size = std::abs(*value.number());
    const int precision = static_cast<int>(spec.precision.value_or(6));
    if (spec.type == '%') return fmt::format("{:.{}f}%", size * 100, precision);
    if (spec.type != 0) return fmt::format(fmt::runtime(std::string("{:.{}") + spec.type + '}'), size, precision);
    std::string digits = spec.precision ? fmt::format("{:.{}g}", size, precision) : fmt::format("{}", size);
    if (digits.find_first_not_of("0123456789") != npos) return digits;
    if (!spec.precision || digits.size() < *spec.precision) return digits + ".0";
    // Python takes an exponent where ".0" would be a digit too many.
    const std::string mantissa = fmt::format("{}.{}", digits.front(), digits.substr(1));
    return fmt::format("{}e+{:02}", mantissa.substr(0, std::max(mantissa.find_last_not_of(".0") + 1, std::size_t{1})),
                       digits.size() - 1);
}

Text number_text(const Value& value, const FieldSpec& spec) {
    if (!value.number()) reject("the format '{}' needs a number, not {}", spec.type, value.describe());
    std::string digits = unsigned_digits(value, spec);
    if (spec.grouping != 0) {
        for (std::size_t end = std::min(digits.find_first_of(".e%"), digits.size()); end > 3; end -= 3) {
            digits.insert(end - 3, 1, spec.grouping);
        }
    }
    const char sign = std::signbit(*value.number()) ? '-' : spec.sign == '-' ? '\0' : spec.sign;
    return Text(sign != 0 ? sign + digits : digits);
}

void append_field(Text& output, const Value& value, const FieldSpec& spec, Budget& budget) {
    budget.step();
    budget.spend_on_characters(spec.width + spec.precision.value_or(0));
    const bool is_number = spec.type != 0 ? spec.type != 's' : value.number() && !value.is<bool>();
    Text text = is_number ? number_text(value, spec) : to_text(value, budget);
    budget.spend_on_characters(text.size());
    const std::size_t length = count_characters(text.bytes());
    if (!is_number && spec.precision.value_or(length) < length) {
        text = text.part(0, character_offsets(text.bytes())[*spec.precision]);
    }

    const std::size_t padding = spec.width - std::min(spec.width, count_characters(text.bytes()));
    const char align = spec.align != 0 ? spec.align : is_number ? spec.number_align : '<';
    const std::size_t before = align == '<' ? 0 : align == '^' ? padding / 2 : padding;
    const std::size_t sign_size = align == '=' && is_number && text.bytes().find_first_of("+- ") == 0 ? 1 : 0;
    output.append(text, 0, sign_size);
    for (std::size_t count = 0; count < before; ++count) output.append(spec.fill);
    output.append(text, sign_size);
    for (std::size_t count = before; count < padding; ++count) output.append(spec.fill);
}

// Python's repr(), which is how a list prints its items.
Text representation(const Value& value, Budget& budget) {
    const Text list = to_text(Values{value}, budget);
    return list.part(1, list.size() - 1);
}

FieldSpec read_percent_spec(PatternCursor& cursor) {
    FieldSpec spec{.align = '>'};
    bool pads_with_zeros = false;
    while (const char flag = cursor.take("-+ 0")) {
        if (flag == '-') spec.align = '<';
        if (flag == '0') pads_with_zeros = true;
        if (flag == '+' || (flag == ' ' && spec.sign == 0)) spec.sign = flag;
    }
    spec.width = cursor.take_number().value_or(0);
    if (cursor.take(".") != 0) spec.precision = cursor.take_number().value_or(0);
    spec.type = cursor.take("srdixXoeEfFgG");
    if (spec.type == 'i') spec.type = 'd';
    if (spec.type == 0 || (spec.precision && std::string_view("dxXo").find(spec.type) != npos)) {
        reject("this use of '%' in a format is not supported");
    }
    if (pads_with_zeros && spec.align == '>' && spec.type != 's' && spec.type != 'r') {
        spec.fill = Text("0");
        spec.align = '=';
    }
    return spec;
}

FieldSpec read_brace_spec(PatternCursor& cursor) {
    FieldSpec spec;
    if (cursor.take(":") == 0 || cursor.rest().empty()) return spec;
    const std::size_t fill_size = first_character(cursor.rest()).size;
    const bool has_fill =
        !cursor.rest().starts_with('}') && cursor.rest().substr(fill_size, 1).find_first_of("<>^=") == 0;
    if (has_fill) {
        spec.fill = cursor.pattern.part(cursor.at, cursor.at + fill_size);
        cursor.at += fill_size;
    }
    spec.align = cursor.take("<>^=");
    spec.sign = cursor.take("+- ");
    if (cursor.take("0") != 0 && !has_fill) {
        spec.fill = Text("0");
        spec.number_align = '=';
    }
    spec.width = cursor.take_number().value_or(0);
    spec.grouping = cursor.take(",_");
    if (cursor.take(".") != 0) spec.precision = cursor.take_number();
    spec.type = cursor.take("sdxXobeEfFgG%");
    return spec;
}

const Value& format_argument(const Values& values, std::size_t index) {
    if (index >= values.size()) reject("a format needs more than its {} values", values.size());
    return values[index];
}

// A number, a name or nothing, then any attributes and indices.
Value read_field_value(PatternCursor& cursor, const Arguments& arguments, std::size_t& next, Budget& budget) {
    Value value;
    if (const auto index = cursor.take_number()) {
        value = format_argument(arguments.positional, *index);
    } else if (const Text name = cursor.take_until(".[!:}"); name.size() == 0) {
        value = format_argument(arguments.positional, next++);
    } else {
        budget.spend(sizeof(Value), arguments.keywords.size());
        const auto found =
            std::ranges::find_if(arguments.keywords, [&](const auto& each) { return each.first == name.bytes(); });
        if (found == arguments.keywords.end()) reject("a format needs the value '{:.40}'", name.bytes());
        value = found->second;
    }
    while (const char step = cursor.take(".[")) {
        budget.step();
        const auto index = cursor.take_number();
        const Value key =
            index ? Value(static_cast<std::int64_t>(*index)) : cursor.take_until(step == '[' ? "]" : ".[!:}");
        value = get_item(value, key, budget);
        cursor.take("]");
    }
    return value;
}

}  // namespace

Text format_percent(const Text& pattern, const Value& values, Budget& budget) {
    budget.spend_on_characters(pattern.size());
    const bool is_tuple = values.list() != nullptr && values.list()->kind == ListKind::tuple;
    const Values single{values};
    const Values& items = is_tuple ? values.list()->items : single;
    std::size_t next = 0;
    PatternCursor cursor{pattern};
    Text output;
    for (output.append(cursor.take_until("%")); cursor.take("%") != 0; output.append(cursor.take_until("%"))) {
        if (cursor.take("%") != 0) {
            output.append(pattern, cursor.at - 1, 1);
            continue;
        }
        Value value =
            cursor.take("(") != 0 ? get_item(values, cursor.take_until(")"), budget) : format_argument(items, next++);
        cursor.take(")");
        FieldSpec spec = read_percent_spec(cursor);
        if (spec.type == 'r') {
            value = representation(value, budget);
            spec.type = 's';
        }
        if (spec.type == 'd' && value.is<double>()) value = apply_filter({"int", value, {}, budget});
        append_field(output, value, spec, budget);
    }
    if (next < items.size() && values.dict() == nullptr)
        reject("a format uses {} of its {} values", next, items.size());
    return output;
}

Text format_braces(const Text& pattern, const Arguments& arguments, Budget& budget) {
    budget.spend_on_characters(pattern.size());
    std::size_t next = 0;
    PatternCursor cursor{pattern};
    Text output = cursor.take_until("{}");
    for (; const char brace = cursor.take("{}"); output.append(cursor.take_until("{}"))) {
        if (cursor.take({&brace, 1}) != 0) {
            output.append(pattern, cursor.at - 1, 1);
            continue;
        }
        if (brace == '}') reject("a format has a single '}}'");
        Value value = read_field_value(cursor, arguments, next, budget);
        if (cursor.take("!") != 0) {
            value = cursor.take("rs") == 'r' ? representation(value, budget) : to_text(value, budget);
        }
        // With any spec, a boolean is a number.
        if (value.is<bool>() && !cursor.rest().starts_with('}') && !cursor.rest().starts_with(":}")) {
            value = value.integer_for("this format");
        }
        const FieldSpec spec = read_brace_spec(cursor);
        if (cursor.take("}") == 0) reject("this use of '{{' in a format is not supported");
        append_field(output, value, spec, budget);
    }
    return output;
}

}  // namespace qwenrt::jinja
