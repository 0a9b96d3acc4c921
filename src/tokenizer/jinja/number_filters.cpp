// The filters that make numbers.
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "tokenizer/jinja/builtins.h"
#include "tokenizer/jinja/operators.h"
#include "tokenizer/jinja/strings.h"

namespace qwenrt::jinja {
namespace {

// As Python reads it, but only in ASCII digits.
template <class Number, class... Base>
std::optional<Number> number_from_text(std::string_view text, Base... base) {
    std::string digits(strip(text, Side::both));
    std::erase(digits, '_');
    if (digits.starts_with('+')) digits.erase(0, 1);
    Number number{};
    const char* end = digits.data() + digits.size();
    const auto parsed = std::from_chars(digits.data(), end, number, base...);
    return parsed.ec == std::errc() && parsed.ptr == end ? std::optional(number) : std::nullopt;
}

std::optional<double> subject_number(const Call& call) {
    if (call.subject.is<Undefined>()) reject("{} needs a value, not {}", call.name, call.subject.describe());
    const Text* text = call.subject.text();
    if (text == nullptr) return call.subject.number();
    call.budget.spend_on_characters(text->size());
    return number_from_text<double>(text->bytes());
}

Value int_filter(const Call& call) {
    const auto values = call.bind({"default", "base"});
    if (const auto whole = call.subject.integer()) return *whole;
    if (call.subject.is<HugeInteger>()) return call.subject;
    const std::optional<double> real = subject_number(call);
    if (const Text* text = call.subject.text()) {
        const std::int64_t base = values[1].is<None>() ? 10 : values[1].integer_for("int");
        if (base < 2 || base > 36) reject("int with the base {} is not supported", base);
        std::string_view digits = text->bytes();
        if (base != 10 && digits.starts_with(base == 16 ? "0x" : base == 8 ? "0o" : "0b")) digits.remove_prefix(2);
        if (const auto whole = number_from_text<std::int64_t>(digits, static_cast<int>(base))) return *whole;
    }
    if (!real || !std::isfinite(*real)) return call.has_argument(0, "default") ? values[0] : Value(std::int64_t{0});
    if (std::abs(*real) >= 0x1p63) reject("{} is beyond 64 bits, which is not supported", *real);
    return static_cast<std::int64_t>(*real);
}

Value float_filter(const Call& call) {
    const auto values = call.bind({"default"});
    if (const auto real = subject_number(call)) return *real;
    return call.has_argument(0, "default") ? values[0] : Value(0.0);
}

Value abs_filter(const Call& call) {
    if (const auto* real = call.subject.get<double>()) return std::abs(*real);
    return calculate("*", call.subject, std::int64_t{call.subject.integer_for("abs") < 0 ? -1 : 1}, call.budget);
}

Value round_filter(const Call& call) {
    constexpr int most_digits = 20;
    const auto values = call.bind({"precision", "method"});
    const std::int64_t digits = values[0].is<None>() ? 0 : values[0].integer_for("round");
    const std::string_view method = values[1].is<None>() ? "common" : values[1].text_for("round").bytes();
    if (!call.subject.number()) reject("round needs a number, not {}", call.subject.describe());
    if (digits < -most_digits || digits > most_digits) reject("round to {} digits is not supported", digits);
    const double real = *call.subject.number();
    const double scale = std::pow(10.0, static_cast<double>(digits));
    if (method == "ceil") return std::ceil(real * scale) / scale;
    if (method == "floor") return std::floor(real * scale) / scale;
    if (method != "common") reject("round's method must be common, ceil or floor");
    if (digits >= 0 && call.subject.integer()) return *call.subject.integer();

    // Python rounds the exact binary value, as printing does.
    call.budget.spend(1024);
    const double unit = std::pow(10.0, static_cast<double>(-digits));
    const Value rounded = digits < 0 ? std::nearbyint(real / unit) * unit
                                     : number_from_text<double>(fmt::format("{:.{}f}", real, digits)).value_or(real);
    return call.subject.integer() ? int_filter({"round", rounded, {}, call.budget}) : rounded;
}

Value sum_filter(const Call& call) {
    const auto values = call.bind({"attribute", "start"});
    Value total = values[1].is<None>() ? Value(std::int64_t{0}) : values[1];
    for (const Value& item : subject_items(call))
        total = calculate("+", total, follow(item, values[0], call), call.budget);
    return total;
}

constexpr std::array number_filters = {
    Builtin{"abs", abs_filter},     Builtin{"float", float_filter}, Builtin{"int", int_filter},
    Builtin{"round", round_filter}, Builtin{"sum", sum_filter},
};

}  // namespace

const Builtin* find_number_filter(std::string_view name) { return find_builtin(number_filters, name); }

}  // namespace qwenrt::jinja
