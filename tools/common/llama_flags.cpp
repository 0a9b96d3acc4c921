#include "common/llama_flags.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <memory>

#include "common/model_flags.h"
#include "common/values.h"

namespace qwenrt::tools {
namespace {

// These cannot change an answer: they ask for what happens anyway, or tune what qwenrt has no need of.
// docs/llama-cpp.md lists them, and a test holds it to that.
constexpr std::array inert_flags = {"--jinja",
                                    "--no-context-shift",
                                    "--no-display-prompt",
                                    "--simple-io",
                                    "-sp,--special",
                                    "--no-warmup",
                                    "--no-mmap",
                                    "--mlock",
                                    "-kvu,--kv-unified",
                                    "-cb,--cont-batching",
                                    "--metrics",
                                    "--slots",
                                    "--no-webui,--no-ui",
                                    "--no-mmproj",
                                    "--embedding,--embeddings",
                                    "--rerank,--reranking",
                                    "--verbose-prompt"};
constexpr std::array inert_toggles = {"-fa,--flash-attn", "-fit,--fit"};
constexpr std::array inert_options = {"--prio",
                                      "-tb,--threads-batch",
                                      "--cache-reuse",
                                      "-cram,--cache-ram",
                                      "-dt,--defrag-thold",
                                      "--keep",
                                      "-mm,--mmproj",
                                      "--spec-type",
                                      "--spec-draft-n-max,--draft-max",
                                      "--spec-draft-n-min,--draft-min"};

// These can, so they pass only with the value that turns them off.
constexpr std::array<std::pair<const char*, float>, 6> neutral_numbers = {{{"--typical,--typical-p", 1},
                                                                           {"--xtc-probability", 0},
                                                                           {"--top-nsigma,--top-n-sigma", -1},
                                                                           {"--mirostat", 0},
                                                                           {"--dynatemp-range", 0},
                                                                           {"--repeat-last-n", -1}}};

struct Refusal {
    const char* names;
    bool takes_value;
    const char* remedy;
};
constexpr const char* chat_remedy = "to chat, use -cnv, with the model's template or --chat-template-file";
constexpr std::array refusals = {
    Refusal{"--context-shift", false, "an answer ends where the context does, so raise -c"},
    Refusal{"--no-jinja", false, "leave it out, or use --chat-template-file"},
    Refusal{"--chat-template", true, "put a Jinja template in a file, and use --chat-template-file"},
    Refusal{"-i,--interactive", false, chat_remedy},
    Refusal{"-if,--interactive-first", false, chat_remedy},
    Refusal{"--in-prefix", true, chat_remedy},
    Refusal{"--in-suffix", true, chat_remedy},
};

void add_inert_flags(Arguments& arguments) {
    for (const char* names : inert_flags) {
        if (!arguments.has(split_list(names).front())) arguments.flag(names, "");
    }
    for (const char* names : inert_toggles) arguments.toggle(names, "", [](std::optional<bool>) {});
    for (const char* names : inert_options) arguments.option(names, "", "", [](const std::string&) {});
}

void add_refused_flags(Arguments& arguments) {
    for (const auto& [names, neutral] : neutral_numbers) {
        arguments.option(names, "", "", [only = neutral](const std::string& value) {
            if (parse_float(value, -1) != only)
                fail<UsageError>("{} is not supported: leave it out, or give {}", value, only);
        });
    }
    arguments.option("--pooling", "", "", [](const std::string& value) {
        parse_choice<bool>(value, {{"last", true}, {"rank", true}});
    });
    for (const Refusal& refusal : refusals) {
        if (refusal.takes_value) {
            arguments.option(refusal.names, "", "",
                             [&](const std::string&) { fail<UsageError>("not supported: {}", refusal.remedy); });
        } else {
            arguments.flag(refusal.names, "", [&] {
                fail<UsageError>("{}: not supported: {}", fmt::join(split_list(refusal.names), ", "), refusal.remedy);
            });
        }
    }
}

// Such as ".ffn_.*_exps.=CPU", which names no layer and no one of an expert's matrices.
bool sends_all_experts_to_cpu(const std::string& rule) {
    const auto has = [&](std::string_view part) { return rule.find(part) != std::string::npos; };
    return rule.ends_with("=CPU") && has("exps") && rule.find_first_of("0123456789,") == std::string::npos &&
           !has("up") && !has("down") && !has("gate");
}

constexpr int most_gpus = 1024;

void add_placement_synonyms(Arguments& arguments, ModelOptions& options) {
    struct Given {
        std::optional<int> step_tokens;
        bool one_gpu = false;
    };
    const auto given = std::make_shared<Given>();
    arguments.option("-ub,--ubatch-size", "", "",
                     [given](const std::string& value) { given->step_tokens = parse_int(value, 1, most_batch); });
    arguments.option("-sm,--split-mode", "", "", [given](const std::string& value) {
        given->one_gpu =
            parse_choice<bool>(value, {{"none", true}, {"layer", false}, {"row", false}, {"tensor", false}});
    });
    arguments.option("-ot,--override-tensor", "", "", [&](const std::string& rule) {
        if (sends_all_experts_to_cpu(rule)) {
            options.cpu_expert_layers = ModelOptions::all_layers;
        } else {
            notice(
                "warning: -ot {} is not followed: qwenrt places whole layers and their experts; see -ngl and "
                "--n-cpu-moe",
                rule);
        }
    });
    arguments.after_parsing([&options, given] {
        if (const auto tokens = given->step_tokens)
            options.batch = options.batch > 0 ? std::min(options.batch, *tokens) : *tokens;
        if (!given->one_gpu) return;
        options.tensor_split.assign(std::clamp(options.main_gpu, 0, most_gpus) + 1, 0);
        options.tensor_split.back() = 1;
    });
}

}  // namespace

void add_llama_flags(Arguments& arguments, ModelOptions& options) {
    arguments.group("");
    arguments.toggle("-co,--color", "", choose_color);
    add_placement_synonyms(arguments, options);
    add_inert_flags(arguments);
    add_refused_flags(arguments);
}

}  // namespace qwenrt::tools
