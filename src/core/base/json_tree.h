// Untrusted JSON, parsed and searched so that a lack of memory is an exception.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "core/base/json_limits.h"

namespace qwenrt {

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

// Throws bad_file, naming `source`, for JSON that is malformed or beyond json_limits.h.
JsonTree parse_json(std::string_view text, std::string_view source, std::size_t most_values = max_json_values);

// A member of `object`, or null if there is none or `object` is no object.
const nlohmann::json& member(const nlohmann::json& object, std::string_view key);

}  // namespace qwenrt
