// Untrusted JSON, parsed and searched so that a lack of memory is an exception.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "qwenrt/error.h"

namespace qwenrt {

inline constexpr std::size_t max_json_bytes = 16 << 20;  // of a text that becomes one tree
// In one tree. A tokenizer with 65,536 added tokens has 530,000.
inline constexpr std::size_t max_json_values = 750'000;
// In a file that lists neither tokens nor tensors.
inline constexpr std::size_t max_setting_values = 100'000;

// Comes before any parser. Throws `code`, naming `source`.
void check_json_limits(std::string_view json, std::string_view source, ErrorCode code,
                       std::size_t most_values = max_json_values);

// Throws the parser's `error` as `code`.
[[noreturn]] void reject_json(const std::exception& error, std::string_view source, ErrorCode code);

// The owner of a parsed document of bounded depth. nlohmann's destructor allocates for a value that has children, and
// so would end the process when memory is short.
class JsonTree : public nlohmann::json {
public:
    JsonTree() = default;
    JsonTree(JsonTree&&) = default;
    ~JsonTree() { remove_children(*this); }

private:
    static void remove_children(nlohmann::json& value) {
        if (!value.is_structured()) return;
        for (nlohmann::json& child : value) remove_children(child);
        value.clear();
    }
};

// Throws bad_file, naming `source`, for JSON that is malformed or beyond the limits.
JsonTree parse_json(std::string_view text, std::string_view source, std::size_t most_values = max_json_values);

// A member of `object`, or null if there is none or `object` is no object.
const nlohmann::json& member(const nlohmann::json& object, std::string_view key);

}  // namespace qwenrt
