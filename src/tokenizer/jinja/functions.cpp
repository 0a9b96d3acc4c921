// The global functions.
#include <array>
#include <ctime>

#include "tokenizer/jinja/builtins.h"
#include "tokenizer/jinja/printing.h"

namespace qwenrt::jinja {
namespace {

Value make_range(const Call& call) {
    const auto bounds = call.bind({"start", "stop", "step"});
    const bool has_start = !bounds[1].is<None>();
    const std::int64_t stop = bounds[has_start ? 1 : 0].integer_for("range");
    const std::int64_t step = bounds[2].is<None>() ? 1 : bounds[2].integer_for("range");
    if (step == 0) reject("range's step cannot be zero");
    Values numbers;
    for (std::int64_t i = has_start ? bounds[0].integer_for("range") : 0; step > 0 ? i < stop : i > stop;) {
        call.budget.spend(sizeof(Value));
        numbers.emplace_back(i);
        if (__builtin_add_overflow(i, step, &i)) break;
    }
    return numbers;
}

Dict dict_of(const Call& call) {
    const Values& positional = call.arguments.positional;
    if (positional.size() > 1 || (positional.size() == 1 && positional[0].dict() == nullptr)) {
        reject("{} takes one dict, keyword arguments, or both", call.name);
    }
    Dict dict;
    if (!positional.empty()) {
        call.budget.spend(positional[0].weight());
        dict = *positional[0].dict();
    }
    for (const auto& [name, value] : call.arguments.keywords) dict.set(Text(name), value);
    call.budget.spend(4 * sizeof(Value), dict.entries().size());
    return dict;
}

Value make_namespace(const Call& call) {
    const Dict dict = dict_of(call);
    const Namespace variables = share(Variables());
    for (const auto& [key, value] : dict.entries()) {
        if (key.weight() > max_name_bytes) reject("a name is longer than the limit of {} bytes", max_name_bytes);
        variables->emplace(key.text()->bytes(), value);
    }
    return variables;
}

Value raise_exception(const Call& call) {
    reject("the template rejects these messages: {}", to_text(call.bind({"message"})[0], call.budget).bytes());
}

// Month and day names are English whatever the host's locale, as in Python.
Value strftime_now(const Call& call) {
    const Value format = call.bind({"format"})[0];
    const Text& pattern = format.text_for(call.name);
    const std::time_t now = std::time(nullptr);
    std::tm local{};
    localtime_r(&now, &local);
    static const locale_t classic = newlocale(LC_ALL_MASK, "C", nullptr);
    std::array<char, 1024> text{};
    call.budget.spend(text.size(), 1 + std::ranges::count(pattern.bytes(), '%'));  // a field may ask the system
    call.budget.spend_on_characters(pattern.size());
    const std::size_t size =
        strftime_l(text.data(), text.size(), std::string(pattern.bytes()).c_str(), &local, classic);
    if (size == 0 && pattern.size() != 0) reject("strftime_now gives more than {} bytes", text.size());
    const bool from_caller = pattern.origins().find(static_cast<char>(Origin::caller)) != std::string::npos;
    return Text({text.data(), size}, from_caller ? Origin::caller : Origin::own);
}

constexpr std::array functions = {
    Builtin{"dict", [](const Call& call) { return Value(dict_of(call)); }},
    Builtin{"namespace", make_namespace},
    Builtin{"raise_exception", raise_exception},
    Builtin{"range", make_range},
    Builtin{"strftime_now", strftime_now},
};

}  // namespace

bool has_function(std::string_view name) { return find_builtin(functions, name) != nullptr; }

Value call_function(const Call& call) {
    const Builtin* function = find_builtin(functions, call.name);
    if (function == nullptr) reject("the function '{}' is not supported", call.name);
    return function->run(call);
}

}  // namespace qwenrt::jinja
