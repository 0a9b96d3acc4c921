#pragma once

#include <string_view>

#include "core/text/call_reader.h"
#include "core/text/json_repairer.h"
#include "core/text/tool_schemas.h"

namespace qwenrt {

// Reads  {"name": "f", "arguments": {"a": "x"}},  from its first brace on.
class JsonCallReader final : public CallReader {
public:
    // `tools` must outlive the reader.
    explicit JsonCallReader(const ToolSchemas& tools) : tools_(tools) {}

    bool push(char byte) override;
    bool finish(bool repairs) override;
    [[nodiscard]] bool lacks_only_last_brace() const override;

    [[nodiscard]] bool has_arguments() const { return has_arguments_; }

private:
    void read_members();
    bool read_member(std::string_view key, std::string_view value, bool is_whole);
    bool read_arguments(std::string_view value, bool is_whole);
    [[nodiscard]] bool can_ignore(std::string_view key) const;

    const ToolSchemas& tools_;
    JsonRepairer json_;
    std::size_t whole_members_ = 0;
    bool has_arguments_ = false;
    bool broken_ = false;
};

}  // namespace qwenrt
