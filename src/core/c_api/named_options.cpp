// The name of every option that C and Python have. Ranges are checked where the options are used.
#include "qwenrt/named_options.h"

#include <algorithm>

#include "core/base/boundary.h"
#include "core/base/json_tree.h"
#include "core/c_api/option_reader.h"

namespace qwenrt {
namespace {

constexpr Action read_options{.verb = "read the options"};

template <class Options>
Options read_named(std::span<const NamedOption> named, std::string_view purpose,
                   void (*offer_fields)(OptionReader&, Options&)) {
    return at_boundary(read_options, [&] {
        Options options;
        OptionReader::read_all(named, purpose, [&](OptionReader& option) { offer_fields(option, options); });
        return options;
    });
}

void offer_placement(OptionReader& option, ModelOptions& model) {
    const OptionReader::Words<int> layers{{"auto", ModelOptions::automatic}, {"all", ModelOptions::all_layers}};
    option.field("device", model.device, {{"auto", Device::automatic}, {"cpu", Device::cpu}, {"cuda", Device::cuda}});
    option.field("gpu_layers", model.gpu_layers, layers);
    option.field("draft_gpu_layers", model.draft_gpu_layers, layers);
    option.field("cpu_expert_layers", model.cpu_expert_layers, layers);
    option.field("max_gpu_bytes", model.max_gpu_bytes);
    option.field("main_gpu", model.main_gpu);
    option.list("tensor_split", model.tensor_split);
}

void offer_rope(OptionReader& option, RopeOptions& rope) {
    using enum RopeScaling;
    option.field("rope_scaling", rope.scaling, {{"none", none}, {"linear", linear}, {"yarn", yarn}});
    option.field("rope_factor", rope.factor);
    option.field("rope_base", rope.base);
    option.field("rope_original_context", rope.original_context);
    option.field("rope_attention_factor", rope.attention_factor);
    option.field("rope_beta_fast", rope.beta_fast);
    option.field("rope_beta_slow", rope.beta_slow);
}

void offer_model(OptionReader& option, ModelOptions& model) {
    using enum Quantize;
    const OptionReader::Words<CacheType> cache_types{{"f16", CacheType::f16}, {"q8_0", CacheType::q8_0}};
    option.field("context", model.context);
    option.field("cache_tokens", model.cache_tokens, {{"auto", ModelOptions::automatic}});
    option.field("parallel", model.parallel);
    option.field("batch", model.batch, {{"auto", ModelOptions::automatic}});
    option.field("threads", model.threads);
    option.field(
        "quantize", model.quantize,
        {{"none", none}, {"q8_0", q8_0}, {"q6_k", q6_k}, {"q5_k_m", q5_k_m}, {"q4_k_m", q4_k_m}, {"q4_0", q4_0}});
    option.field("key_cache", model.key_cache, cache_types);
    option.field("value_cache", model.value_cache, cache_types);
    option.field("draft_model", model.draft_model);
    option.field("speculate", model.speculate);
    option.field("chat_template_file", model.chat_template_file);
    if (option.is("lora")) model.lora.push_back({option.value()});
    if (option.is("lora_scale")) {
        if (model.lora.empty()) option.reject("given after the lora that it scales");
        model.lora.back().scale = option.parse<float>(option.value());
    }
    offer_placement(option, model);
    offer_rope(option, model.rope);
}

void offer_engine(OptionReader& option, EngineOptions& engine) {
    option.field("threads", engine.threads);
    option.field("parallel", engine.parallel);
    option.field("prefill_chunk", engine.prefill_chunk);
}

template <class Options>
void offer_cache(OptionReader& option, Options& options) {
    option.field("cache_salt", options.cache_salt);
    option.field("cache_prompt", options.cache_prompt);
}

template <class Options>
void offer_pooling(OptionReader& option, Options& options) {
    if constexpr (std::is_same_v<Options, EmbedOptions>) option.field("dimensions", options.dimensions);
    option.field("instruction", options.instruction);
    offer_cache(option, options);
}

void offer_sampling(OptionReader& option, Sampling& sampling) {
    option.field("temperature", sampling.temperature);
    option.field("top_k", sampling.top_k);
    option.field("top_p", sampling.top_p);
    option.field("min_p", sampling.min_p);
    option.field("repeat_penalty", sampling.repeat_penalty);
    option.field("presence_penalty", sampling.presence_penalty);
    option.field("frequency_penalty", sampling.frequency_penalty);
    option.field("seed", sampling.seed);
}

void offer_sampler_steps(OptionReader& option, GenerateOptions& generate) {
    using enum SamplerStep;
    option.field("dry_multiplier", generate.dry.multiplier);
    option.field("dry_base", generate.dry.base);
    option.field("dry_allowed_length", generate.dry.allowed_length);
    option.field("dry_last_tokens", generate.dry.last_tokens, {{"-1", no_token_limit}});
    if (!option.is("samplers")) return;
    if (!generate.samplers) generate.samplers.emplace();
    generate.samplers->push_back(option.parse<SamplerStep>(option.value(), {{"penalties", penalties},
                                                                            {"dry", dry},
                                                                            {"temperature", temperature},
                                                                            {"top_k", top_k},
                                                                            {"top_p", top_p},
                                                                            {"min_p", min_p}}));
}

void offer_generation(OptionReader& option, GenerateOptions& generate) {
    option.field("max_tokens", generate.max_tokens, {{"-1", no_token_limit}});
    option.list("stop", generate.stop);
    option.field("reasoning_budget", generate.reasoning_budget);
    option.field("split_reasoning", generate.split_reasoning);
    option.field("ignore_eos", generate.ignore_eos);
    option.field("speculate", generate.speculate);
    option.list("tools", generate.tools);
    option.field("max_tool_calls", generate.max_tool_calls);
    option.field("logprobs", generate.logprobs);
    option.field("prompt_logprobs", generate.prompt_logprobs);
    if (option.is("logit_bias")) {
        const std::size_t equals = option.value().find('=');
        if (equals == std::string_view::npos) option.reject("TOKEN=BIAS");
        const auto token = option.parse<Token>(option.value().substr(0, equals));
        generate.logit_bias[token] = option.parse<float>(option.value().substr(equals + 1));
    }
    offer_sampling(option, generate.sampling);
    offer_sampler_steps(option, generate);
    offer_cache(option, generate);
}

void offer_chat(OptionReader& option, ChatOptions& chat) {
    option.field("think", chat.enable_thinking);
    option.field("reasoning_effort", chat.reasoning_effort);
    option.field("continue_final_message", chat.continue_final_message);
    option.field("template_variables", chat.variables);
}

void offer_grammar(OptionReader& option, GrammarOptions& grammar) {
    option.field("schema", grammar.json_schema);
    option.field("grammar", grammar.gbnf);
    option.field("regex", grammar.regex);
}

void choose_tools(const std::string& choice, RequestOptions& request, GrammarOptions& grammar) {
    if (choice == "none") request.generate.tools.clear();
    request.chat.tools = request.generate.tools;
    grammar.require_tool_call = choice != "auto" && choice != "none";
    if (grammar.require_tool_call && choice != "required") grammar.tool_name = choice;
}

// The template's switch and the engine's budget must agree.
void reconcile_thinking(RequestOptions& request) {
    auto& [generate, chat] = request;
    if (chat.reasoning_effort) {
        const std::optional<int> budget = reasoning_budget_for(*chat.reasoning_effort);
        if (!generate.reasoning_budget) generate.reasoning_budget = budget;
        if (!chat.enable_thinking) chat.enable_thinking = true;
    }
    if (chat.enable_thinking == false) generate.reasoning_budget = 0;
    if (generate.reasoning_budget == 0) chat.enable_thinking = false;
}

bool asks_for_strictness(const std::string& tool) {
    try {
        const JsonTree tree = parse_json(tool, "a tool");
        return member(member(tree, "function"), "strict") == true || member(tree, "strict") == true;
    } catch (const Error& error) {
        throw Error(ErrorCode::invalid_argument, error.what());
    }
}

std::optional<Grammar> compile_if_needed(const Model& model, GrammarOptions grammar, const RequestOptions& request,
                                         const std::stop_token& stop) {
    const bool binds_answer = grammar.json_schema || grammar.gbnf || grammar.regex;
    const std::vector<std::string>& tools = request.generate.tools;
    if (!binds_answer && !grammar.require_tool_call && std::ranges::none_of(tools, asks_for_strictness)) return {};
    if (request.chat.continue_final_message) {
        fail(ErrorCode::invalid_argument, "a grammar cannot bind text that has begun; drop continue_final_message");
    }
    grammar.tools = tools;
    grammar.parallel_tool_calls = request.generate.max_tool_calls != 1;
    grammar.cache_salt = request.generate.cache_salt;
    grammar.on_progress = [&stop](double) {
        if (stop.stop_requested()) fail(ErrorCode::cancelled, "compiling the grammar was cancelled");
    };
    return tools.empty() ? Grammar::compile(model.tokenizer(), grammar)
                         : Grammar::compile(model.chat_template(), grammar);
}

}  // namespace

ModelOptions read_model_options(std::span<const NamedOption> named) {
    return read_named(named, "a model", offer_model);
}

EngineOptions read_engine_options(std::span<const NamedOption> named) {
    return read_named(named, "an engine", offer_engine);
}

EmbedOptions read_embed_options(std::span<const NamedOption> named) {
    return read_named(named, "embedding", offer_pooling<EmbedOptions>);
}

RerankOptions read_rerank_options(std::span<const NamedOption> named) {
    return read_named(named, "reranking", offer_pooling<RerankOptions>);
}

RequestOptions read_request_options(const Model& model, std::span<const NamedOption> named,
                                    const std::stop_token& stop) {
    return at_boundary(read_options, [&] {
        RequestOptions request;
        GrammarOptions grammar;
        std::string tool_choice = "auto";
        OptionReader::read_all(named, "generation", [&](OptionReader& option) {
            offer_generation(option, request.generate);
            offer_chat(option, request.chat);
            offer_grammar(option, grammar);
            option.field("tool_choice", tool_choice);
        });
        choose_tools(tool_choice, request, grammar);
        reconcile_thinking(request);
        request.generate.grammar = compile_if_needed(model, std::move(grammar), request, stop);
        return request;
    });
}

}  // namespace qwenrt
