// xgrammar's parser and masks, as one translation unit with one visible function. This uses the internals of the
// version that tools/build-xgrammar pins.
#include "core/text/grammar/xgrammar_bridge.h"

#include <numeric>

#define XGRAMMAR_LOG_CUSTOMIZE 1
#define XGRAMMAR_ENABLE_CPPTRACE 0

// Before the macro below changes, since a destructor in it must not throw.
#include <support/recursion_guard.h>

// xgrammar offers no way to interrupt it, but its loops are full of disabled assertions.
#undef XGRAMMAR_DCHECK
#define XGRAMMAR_DCHECK(condition) \
    while (qwenrt::grammar::check_time_limit(), false) XGRAMMAR_ICHECK(condition)

#include <compiled_grammar.cc>
#include <earley_parser.cc>
#include <fsm.cc>
#include <fsm_builder.cc>
#include <grammar.cc>
#include <grammar_builder.cc>
#include <grammar_compiler.cc>
#include <grammar_functor.cc>
#include <grammar_matcher.cc>
#include <grammar_parser.cc>
#include <grammar_printer.cc>
#include <regex_converter.cc>
#include <suffix_automata.cc>
#include <support/recursion_guard.cc>
#include <testing.cc>
#include <tokenizer_info.cc>

void xgrammar::LogFatalImpl(const std::string& /*file*/, int /*line*/, const std::string& message) {
    qwenrt::grammar::reject_rules(message);
}

// Its warnings concern features that our rules do not use, and tokens that accept() refuses anyway.
void xgrammar::LogMessageImpl(const std::string& /*file*/, int /*line*/, int /*level*/, const std::string& /*text*/) {}

namespace qwenrt::grammar {
namespace {

using Rules = xgrammar::Grammar::Impl;
using Kind = Rules::GrammarExprType;

constexpr std::size_t max_states = 500'000;
constexpr std::size_t max_mask_mib = 256;
constexpr std::size_t max_history_mib = 128;

// About how many states xgrammar makes of a rule. It copies a rule that begins a choice, with the rest of that choice,
// and up to 128 repeats twice. Each part of a sequence may also get a copy of the rest, which is smaller than states.
std::size_t state_count(const Rules& rules, int expression_id, bool follows_references) {
    const auto expression = rules.GetGrammarExpr(expression_id);
    if (expression.type == Kind::kByteString) return expression.size();
    if (expression.type == Kind::kRepeat) return 2 * std::min(std::max(expression[1], expression[2]), 128);
    if (expression.type != Kind::kChoices && expression.type != Kind::kSequence) return 1;
    const std::size_t parts = expression.size();
    std::size_t count = expression.type == Kind::kSequence ? parts * parts / 32 : 0;
    for (const int part : expression) count += state_count(rules, part, follows_references);
    if (!follows_references || expression.type != Kind::kSequence || expression.size() == 0) return count;
    const auto first = rules.GetGrammarExpr(expression[0]);
    if (first.type != Kind::kRuleRef) return count;
    const int body = rules.GetRule(first[0]).body_expr_id;
    return count * rules.GetGrammarExpr(body).size() + state_count(rules, body, false);
}

void require_bounded_size(const Rules& rules) {
    std::size_t count = 0;
    for (int id = 0; id < rules.NumRules(); ++id) {
        count += state_count(rules, rules.GetRule(id).body_expr_id, true);
        if (count > max_states) reject_rules("it has more than the limit of " + std::to_string(max_states) + " states");
    }
}

bool can_end(const Rules& rules, int expression_id, const std::vector<bool>& ending_rules) {
    const auto expression = rules.GetGrammarExpr(expression_id);
    const auto ends = [&](int part) { return can_end(rules, part, ending_rules); };
    if (expression.type == Kind::kChoices) return std::any_of(expression.begin(), expression.end(), ends);
    if (expression.type == Kind::kSequence) return std::all_of(expression.begin(), expression.end(), ends);
    const bool needs_rule =
        expression.type == Kind::kRuleRef || (expression.type == Kind::kRepeat && expression[1] > 0);
    return !needs_rule || ending_rules[expression[0]];
}

// Text that entered an endless rule could never be finished.
void require_endings(const Rules& rules) {
    std::vector<bool> ending(rules.NumRules());
    std::vector<int> open(rules.NumRules());
    std::iota(open.begin(), open.end(), 0);
    for (std::size_t before = 0; std::exchange(before, open.size()) != open.size();) {
        const auto ends = [&](int id) { return ending[id] = can_end(rules, rules.GetRule(id).body_expr_id, ending); };
        open.erase(std::remove_if(open.begin(), open.end(), ends), open.end());
        std::reverse(open.begin(), open.end());  // a chain may run either way
    }
    if (!open.empty()) reject_rules("a part of it must contain itself, and so never ends");
}

bool is_stand_in(const Rules::Rule& rule) { return rule.name.rfind(stand_in_prefix, 0) == 0; }

void apply_stand_ins(xgrammar::Grammar& rules) {
    const auto class_of = [&](int expression_id) {
        const auto only = xgrammar::UnwrapSingleElement(rules, rules->GetGrammarExpr(expression_id));
        return only.type == Kind::kCharacterClass ? std::vector(only.begin(), only.end()) : std::vector<int>();
    };
    std::map<std::vector<int>, int> stand_ins;
    for (int id = 0; id < rules->NumRules(); ++id) {
        const auto& rule = rules->GetRule(id);
        if (is_stand_in(rule)) stand_ins[class_of(rules->GetGrammarExpr(rule.body_expr_id)[0])] = id;
    }
    for (int id = 0; id < rules->NumRules(); ++id) {
        const auto found = stand_ins.find(class_of(rules->GetRule(id).body_expr_id));
        if (found != stand_ins.end()) rules->per_rule_fsms[id] = rules->per_rule_fsms[found->second];
    }
}

// Every state's mask is made now, so that no step of the engine has to.
void make_masks(xgrammar::CompiledGrammar::Impl& compiled) {
    const xgrammar::Grammar& rules = compiled.grammar;
    std::optional<xgrammar::RuleLevelCache> no_cache;
    std::size_t bytes = 0;
    for (int id = 0; id < rules->NumRules(); ++id) {
        if (is_stand_in(rules->GetRule(id))) continue;
        const auto& machine = rules->per_rule_fsms[id]->GetFsm();
        std::unordered_set<int> nodes;
        machine.GetReachableStates(&nodes);
        for (const int node : nodes) {
            if (!machine.IsScanableState(node)) continue;
            const xgrammar::ParserState state(id, rules->GetRule(id).body_expr_id, node,
                                              xgrammar::ParserState::kNoPrevInputPos);
            xgrammar::GrammarMatcherForTokenMaskCache maker(rules, state,
                                                            compiled.tag_dispatch_rule_id_to_second_slicing_bitset,
                                                            compiled.tokenizer_info, no_cache);
            auto& mask = compiled.adaptive_token_mask_cache[state];
            mask = maker.GetAdaptiveTokenMask(id == rules->GetRootRuleId());
            bytes += MemorySize(mask);
            if (bytes >> 20 >= max_mask_mib) reject_rules("its masks exceed " + std::to_string(max_mask_mib) + " MiB");
        }
    }
    xgrammar::PopulateRepeatInteriorBitsets(rules, compiled.tokenizer_info, &compiled.adaptive_token_mask_cache);
    compiled.enable_dynamic_compilation = false;
}

// The parser keeps its states after every byte, and an ambiguous grammar has more of them each time.
struct History : xgrammar::EarleyParser {
    static void require_bounded(const EarleyParser& parser) {
        const std::size_t bytes = MemorySize(parser.*&History::scanable_state_history_) +
                                  MemorySize(parser.*&History::rule_id_to_completable_states_);
        if (bytes >> 20 < max_history_mib) return;
        reject_rules("it is so ambiguous that parsing the answer takes " + std::to_string(max_history_mib) + " MiB");
    }
};

Parser start(const xgrammar::CompiledGrammar& compiled) {
    const auto matcher = std::make_shared<xgrammar::GrammarMatcher>(compiled);
    std::int64_t words = xgrammar::GetBitmaskSize(compiled.GetTokenizerInfo().GetVocabSize());
    const auto fill = [matcher, words](std::uint32_t* bits) mutable {
        DLTensor mask{bits, {kDLCPU, 0}, 1, xgrammar::GetBitmaskDLType(), &words, nullptr, 0};
        matcher->FillNextTokenBitmask(&mask);
    };
    const auto accept = [matcher](int token) {
        History::require_bounded(*matcher->ImplPtr());
        return matcher->AcceptToken(token);
    };
    return {fill, accept, [matcher](int tokens) { matcher->Rollback(tokens); },
            [matcher] { return matcher->IsCompleted(); }, [matcher] { return matcher->FindJumpForwardString(); }};
}

}  // namespace

[[gnu::externally_visible]] RuleCompiler make_rule_compiler(const std::vector<std::string>& tokens) {
    const xgrammar::TokenizerInfo vocabulary(tokens, xgrammar::VocabType::RAW, std::nullopt, std::vector<int>());
    return [vocabulary](const std::string& ebnf) {
        const auto rules = xgrammar::Grammar::FromEBNF(ebnf);
        require_bounded_size(*rules.ImplPtr());
        require_endings(*rules.ImplPtr());
        // No threads, and no cache, through which one user could time another's grammar.
        auto compiled = xgrammar::GrammarCompilerSub(vocabulary, /*max_threads=*/1, std::nullopt,
                                                     /*enable_dynamic_compilation=*/true)
                            .CompileGrammar(rules);
        apply_stand_ins(compiled->grammar);
        make_masks(*compiled.ImplPtr());
        return CompiledRules{[compiled] { return start(compiled); }, compiled.MemorySizeBytes()};
    };
}

}  // namespace qwenrt::grammar
