#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/grammar/languages.h"

namespace qwenrt::grammar {

struct GbnfNode {
    enum class Kind { text, characters, reference, sequence, choice, repeat };

    Kind kind = Kind::text;
    std::string text = {};  // or the name that is referred to
    CharacterSet characters = {};
    Count count = {};
    std::vector<GbnfNode> parts = {};
};

using GbnfRules = std::map<std::string, GbnfNode>;

// Reads llama.cpp's GBNF. xgrammar's dialect is close, but reads \x, "." and empty choices otherwise, and has macros
// that no user should reach.
GbnfRules read_gbnf(std::string_view text);

}  // namespace qwenrt::grammar
