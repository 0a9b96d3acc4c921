#pragma once

#include <nlohmann/json.hpp>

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

}  // namespace qwenrt
