#include "tokenizer/jinja/json_value.h"

#include <limits>
#include <nlohmann/json.hpp>

#include "core/base/fail.h"
#include "core/base/json_tree.h"

namespace qwenrt::jinja {
namespace {

// Receives the parser's events. An ordered_json tree would search its keys linearly, and round large integers.
class Builder {
public:
    explicit Builder(std::string_view what) : what_(what) {}

    [[nodiscard]] const Value& root() const { return open_.front().front(); }

    bool null() { return add(None{}); }
    bool boolean(bool value) { return add(value); }
    bool number_integer(std::int64_t value) { return add(value); }
    bool string(const std::string& text) { return add(Text(text, Origin::caller)); }
    bool key(const std::string& text) { return string(text); }
    bool binary(const nlohmann::json::binary_t& /*value*/) { return null(); }

    bool number_unsigned(std::uint64_t value) {
        if (value > std::numeric_limits<std::int64_t>::max()) return add(HugeInteger{String(std::to_string(value))});
        return add(static_cast<std::int64_t>(value));
    }

    bool number_float(double value, const std::string& text) {
        const bool is_integer = text.find_first_not_of("-0123456789") == std::string::npos;
        return is_integer ? add(HugeInteger{String(text)}) : add(value);
    }

    bool start_object(std::size_t size) { return start_array(size); }

    bool start_array(std::size_t /*size*/) {
        open_.emplace_back();
        return true;
    }

    bool end_array() { return add(close()); }

    bool end_object() {
        const Values keys_and_values = close();
        Dict dict;
        for (std::size_t i = 0; i < keys_and_values.size(); i += 2)
            dict.set(keys_and_values[i], keys_and_values[i + 1]);
        return add(std::move(dict));
    }

    bool parse_error(std::size_t /*offset*/, const std::string& /*token*/, const nlohmann::json::exception& error) {
        reject_json(error, what_, ErrorCode::invalid_argument);
    }

private:
    bool add(Value value) {
        open_.back().push_back(std::move(value));
        return true;
    }

    Values close() {
        Values items = std::move(open_.back());
        open_.pop_back();
        return items;
    }

    std::string_view what_;
    std::vector<Values> open_{1};  // the items so far of each open container, below one for the root
};

}  // namespace

Value parse_json_object(std::string_view text, std::string_view what) {
    check_json_limits(text, what, ErrorCode::invalid_argument);
    Builder builder(what);
    nlohmann::json::sax_parse(text, &builder);
    if (builder.root().dict() == nullptr) {
        fail(ErrorCode::invalid_argument, "{} must be a JSON object, not {}", what, builder.root().describe());
    }
    return builder.root();
}

}  // namespace qwenrt::jinja
