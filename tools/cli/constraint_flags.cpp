#include "cli/constraint_flags.h"

#include <limits>

#include "common/text_input.h"
#include "common/values.h"

namespace qwenrt::tools {
namespace {

// llama.cpp's form: 15043+1, 15043-1 or 15043-inf.
std::pair<Token, float> parse_logit_bias(std::string_view text) {
    const std::size_t sign = text.find_first_of("+-");
    if (sign == std::string_view::npos) fail<UsageError>("'{}' is not TOKEN+BIAS or TOKEN-BIAS", text);
    const Token token = parse_int(text.substr(0, sign), 0);
    if (lower_case(text.substr(sign)) == "-inf") return {token, -std::numeric_limits<float>::infinity()};
    const float size = parse_float(text.substr(sign + 1), 0);
    return {token, text[sign] == '-' ? -size : size};
}

}  // namespace

void add_constraint_flags(Arguments& arguments, std::optional<GrammarOptions>& grammar,
                          std::map<Token, float>& logit_bias) {
    const auto into = [&grammar](std::optional<std::string> GrammarOptions::*field, bool is_file) {
        return [&grammar, field, is_file](const std::string& value) {
            if (grammar) fail<UsageError>("give one schema, grammar or regular expression");
            grammar.emplace().*field = is_file ? read_text(value) : value;
        };
    };
    arguments.group("Constraints");
    arguments.option("-j,--json-schema", "TEXT", "Answer in JSON that this schema accepts",
                     into(&GrammarOptions::json_schema, false));
    arguments.option("-jf,--json-schema-file", "FILE", "The same, from a file",
                     into(&GrammarOptions::json_schema, true));
    arguments.option("--grammar", "TEXT", "Answer within this GBNF grammar", into(&GrammarOptions::gbnf, false));
    arguments.option("--grammar-file", "FILE", "The same, from a file", into(&GrammarOptions::gbnf, true));
    arguments.option("--regex", "TEXT", "Answer with a match of this regular expression",
                     into(&GrammarOptions::regex, false));
    arguments.option("-l,--logit-bias", "TOKEN+X|TOKEN-X", "Add to a token's logit; -inf bans it; may be repeated",
                     [&](const std::string& value) {
                         const auto [token, bias] = parse_logit_bias(value);
                         logit_bias[token] = bias;
                     });
}

}  // namespace qwenrt::tools
