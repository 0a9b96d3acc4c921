// Rules for JSON that a schema accepts, spaced as {"a": 1, "b": [2, 3]}. xgrammar's own translation is left out, since
// it ignores some keywords, and lets patterns and lengths break a string's syntax.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "core/text/grammar/rules.h"
#include "core/text/grammar/schema.h"

namespace qwenrt::grammar {

// Of a string, after its opening quotation mark.
inline constexpr Spelling json_spelling{.has_json_escapes = true, .ending = "\""};

struct Property {
    std::string_view key = {};
    Schemas schemas = {};
    bool is_required = false;
    Expression text = {};  // with its key; for the caller to set
};

class JsonRules {
public:
    JsonRules(Rules& rules, Schema& schema) : rules_(rules), languages_(rules.languages), schema_(schema) {}

    // Valid values of these types.
    Expression value(const Schemas& schemas, unsigned types = any_type);
    // What enum and const list, if they do, and the other keywords allow.
    std::optional<std::vector<const Json*>> valid_listed_values(const Alternative& alternative);
    // Those of `language`, which may be cut to a shorter length than the alternative allows.
    Expression strings(const Alternative& alternative, Language language, Spelling spelling);
    // In the order in which they are written.
    std::vector<Property> properties(const Alternative& object);
    // Their texts, of which any that is not required may be missing, and then `ending`.
    Expression in_order(const Alternative& object, const std::vector<Property>& properties, std::string_view separator,
                        std::string_view ending);

private:
    Expression value_of(const Alternative& alternative, unsigned types);
    Expression unlisted_value(const Alternative& alternative, unsigned types);
    Expression number(const Alternative& alternative, bool has_fractions);
    Expression string(const Alternative& alternative, Language also = Language::all);
    Expression array(const Alternative& alternative);
    Expression unique_items(const Alternative& array, Count count, const Json& keyword);
    Expression object(const Alternative& alternative);
    Expression other_entries(const Alternative& object, const std::vector<Property>& listed);
    Expression map_entry(const Alternative& alternative, const std::vector<Property>& listed);
    Expression keys(const Alternative& object, Language pattern);
    [[noreturn]] void reject(const Alternative& alternative, std::string_view reason) const;

    struct Entry {
        bool is_done = false;
        Expression name;  // while not done, only if it refers to itself
    };

    Rules& rules_;
    Languages& languages_;
    Schema& schema_;
    std::map<std::pair<Alternative, unsigned>, Entry> values_;
    int depth_ = 0;
};

}  // namespace qwenrt::grammar
