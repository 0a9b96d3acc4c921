#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace qwenrt {

// A set of JSON's types, which a value's first byte tells apart.
class JsonTypes {
public:
    // By JSON Schema's name for it.
    void add(std::string_view type);
    [[nodiscard]] bool empty() const { return first_bytes_.empty(); }
    // Whether `json` begins a value of one of these types, and no string.
    [[nodiscard]] bool allows_unquoted(std::string_view json) const;

private:
    std::string first_bytes_;
};

// What reading calls needs to know of the tools that were offered.
class ToolSchemas {
public:
    // Throws invalid_argument for a tool that is no JSON object.
    explicit ToolSchemas(const std::vector<std::string>& tools);

    [[nodiscard]] bool empty() const { return tools_.empty(); }
    [[nodiscard]] bool has(const std::string& tool) const { return tools_.contains(tool); }
    // Empty for a parameter that no schema has.
    [[nodiscard]] JsonTypes types(const std::string& tool, const std::string& parameter) const;

private:
    std::map<std::string, std::map<std::string, JsonTypes>> tools_;
};

}  // namespace qwenrt
