// The strings and numbers that an alternative allows, less what enum and const say.
#pragma once

#include "core/text/grammar/languages.h"
#include "core/text/grammar/schema.h"

namespace qwenrt::grammar {

// What stands between the quotation marks, without escapes.
Language string_language(Schema& schema, Languages& languages, const Alternative& alternative);

// Numbers as we let a model write them: of bounded length, and with an exponent only if they are unconstrained.
Language number_language(const Schema& schema, Languages& languages, const Alternative& alternative,
                         bool has_fractions);

// Whether a value of an enum or a const meets the keywords beside it.
bool allows_listed_value(Schema& schema, Languages& languages, const Alternative& alternative, const Json& value);

}  // namespace qwenrt::grammar
