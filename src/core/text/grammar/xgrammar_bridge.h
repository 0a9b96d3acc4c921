// All that we use of xgrammar. xgrammar_bridge.cc is compiled with it, apart from the library, by tools/build-xgrammar.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace qwenrt::grammar {

struct Parser {
    std::function<void(std::uint32_t*)> fill;  // a bit for each token of the vocabulary
    std::function<bool(int token)> accept;
    std::function<void(int tokens)> rollback;
    std::function<bool()> may_end;
    std::function<std::string()> forced_bytes;
};

struct CompiledRules {
    std::function<Parser()> start;
    std::size_t bytes = 0;
};

// xgrammar counts quickly only the repeats of a character class. So a rule with a name that starts like this, and whose
// first choice is a class, is counted in place of that class. It must be deterministic, and no text may reach it.
inline constexpr const char* stand_in_prefix = "stand-in-";

// Takes xgrammar's EBNF. Thread-safe.
using RuleCompiler = std::function<CompiledRules(const std::string&)>;

// An empty token matches nothing.
RuleCompiler make_rule_compiler(const std::vector<std::string>& tokens);

// The library defines these for the bridge. Both throw Error.
void check_time_limit();
[[noreturn]] void reject_rules(const std::string& reason);

}  // namespace qwenrt::grammar
