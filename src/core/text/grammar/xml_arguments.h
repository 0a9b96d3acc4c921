// Rules for the parameters of a call in the XML form, which XmlCallReader reads back as arguments that are valid.
#pragma once

#include <string>

#include "core/text/grammar/json_rules.h"
#include "core/text/tool_schemas.h"

namespace qwenrt::grammar {

// Both end with </function>.
Expression xml_arguments(Rules& rules, Schema& schema, const ToolSchemas& tools, const std::string& tool);
Expression any_xml_arguments(Rules& rules);

// Whether a tool's or a parameter's name is read back from a tag unchanged.
bool fits_in_tag(std::string_view name);

}  // namespace qwenrt::grammar
