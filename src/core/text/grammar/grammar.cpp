#include "qwenrt/grammar.h"

#include "core/base/boundary.h"
#include "core/base/fail.h"
#include "core/text/grammar/gbnf_rules.h"
#include "core/text/grammar/regex.h"
#include "core/text/grammar/store.h"
#include "core/text/grammar/time_limit.h"
#include "core/text/grammar/tool_rules.h"
#include "core/text/output_parser.h"
#include "tokenizer/chat_template_impl.h"

namespace qwenrt {
namespace grammar {
namespace {

constexpr std::size_t max_source_bytes = 1 << 20;
constexpr TimeBudget compile_budget{5, "compiling the grammar takes more than the limit of 5 s"};

void check_options(const GrammarOptions& options) {
    std::size_t bytes = 0;
    int answers = 0;
    for (const auto* text : {&options.json_schema, &options.gbnf, &options.regex}) {
        if (!text->has_value()) continue;
        bytes += (*text)->size();
        ++answers;
    }
    for (const std::string& tool : options.tools) bytes += tool.size();
    if (answers > 1) fail(ErrorCode::invalid_argument, "give only one of a JSON schema, a GBNF grammar and a regex");
    if (options.tools.empty() && requires_call(options)) {
        fail(ErrorCode::invalid_argument, "a tool call is required, but there are no tools");
    }
    if (options.tools.empty() && answers == 0) {
        fail(ErrorCode::invalid_argument, "a grammar needs a JSON schema, GBNF, a regex or tools");
    }
    if (bytes > max_source_bytes) {
        fail(ErrorCode::invalid_argument, "the schema, grammar and tools have {} bytes; the limit is {} MiB", bytes,
             max_source_bytes >> 20);
    }
}

std::optional<Expression> answer_rules(Rules& rules, const GrammarOptions& options) {
    if (options.json_schema) return schema_rules(rules, *options.json_schema);
    if (options.gbnf) return gbnf_rules(rules, *options.gbnf);
    if (!options.regex) return std::nullopt;
    auto texts =
        rules.automaton(read_regex(rules.languages, *options.regex, Match::whole_text), {.ending = end_of_answer});
    if (!texts) fail(ErrorCode::invalid_argument, "the regex has too many states; simplify it");
    if (texts->empty()) fail(ErrorCode::invalid_argument, "the regex matches no text");
    return texts;
}

std::string translate(const GrammarOptions& options, CallForm form) {
    Rules rules;
    const auto answer = answer_rules(rules, options);
    return rules.finish(options.tools.empty() ? answer.value_or("") : tool_rules(rules, options, form, answer));
}

// From the source, so that a grammar that is known costs no translation. Each text is delimited by its length.
std::string cache_key(const GrammarOptions& options, CallForm form) {
    std::string key =
        fmt::format("{} {} {}", static_cast<int>(form), options.require_tool_call, options.parallel_tool_calls);
    const auto add = [&](std::string_view text) { key += fmt::format(" {}:{}", text.size(), text); };
    for (const auto* text : {&options.cache_salt, &options.json_schema, &options.gbnf, &options.regex}) {
        key += text->has_value() ? '+' : '-';
        add(text->value_or(""));
    }
    add(options.tool_name);
    for (const std::string& tool : options.tools) add(tool);
    return key;
}

Grammar compile_for(const Tokenizer& tokenizer, const GrammarOptions& options, CallForm form) {
    check_options(options);
    const bool has_calls = !options.tools.empty();
    Store& store = Store::of(tokenizer);
    std::string key = cache_key(options, has_calls ? form : CallForm::unknown);
    if (const auto known = store.find(key)) return *known;
    const auto vocabulary = store.vocabulary(tokenizer);
    TimeBudget budget = compile_budget;
    const TimeLimit limit(budget, [&] { call_back(options.on_progress, compile_budget.seconds - budget.seconds); });
    const bool is_free_text = !options.json_schema && !options.gbnf && !options.regex && !requires_call(options);
    Grammar grammar(std::make_shared<const Grammar::Impl>(Grammar::Impl{
        vocabulary->compile(translate(options, form)), vocabulary, store.fingerprint(), has_calls, is_free_text}));
    store.keep(std::move(key), grammar);
    return grammar;
}

}  // namespace

void reject_rules(const std::string& reason) {
    fail(ErrorCode::invalid_argument, "the grammar cannot be used: {:.300}", reason);
}

}  // namespace grammar

Grammar Grammar::compile(const Tokenizer& tokenizer, const GrammarOptions& options) {
    return at_boundary({.verb = "compile the grammar"}, [&] {
        if (!options.tools.empty()) {
            fail(ErrorCode::invalid_argument,
                 "a grammar for tools needs the ChatTemplate, which has the form of calls");
        }
        return grammar::compile_for(tokenizer, options, CallForm::unknown);
    });
}

Grammar Grammar::compile(const ChatTemplate& chat, const GrammarOptions& options) {
    return at_boundary({.verb = "compile the grammar"},
                       [&] { return grammar::compile_for(chat.impl().tokenizer, options, taught_form(chat.impl())); });
}

}  // namespace qwenrt
