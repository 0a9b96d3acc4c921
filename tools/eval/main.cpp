// qwen-eval: perplexity, distance from a baseline, and raw logits.
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "common/arguments.h"
#include "common/console.h"
#include "common/diagnostics.h"
#include "common/json.h"
#include "common/json_input.h"
#include "common/model_flags.h"
#include "common/model_loading.h"
#include "common/npy.h"
#include "common/progress_bar.h"
#include "common/text_input.h"
#include "common/values.h"
#include "eval/scores.h"

namespace qwenrt::tools {
namespace {

constexpr int default_window = 512;

struct Settings {
    ModelFlags model;
    std::string text_path, ids_path, baseline_path, logits_path;
    std::optional<int> windows;
    int skipped = 0;
    bool baseline_on_cpu = false;
    bool overwrite = false;
    bool json = false;

    [[nodiscard]] std::string_view source() const { return input_name(ids_path.empty() ? text_path : ids_path); }
};

void add_flags(Arguments& arguments, Settings& settings) {
    arguments.option("-f,--file", "TEXT", "The text to score; - is standard input",
                     [&](const std::string& value) { settings.text_path = value; });
    arguments.option("--ids", "FILE.json", "An array of token ids, in place of -f",
                     [&](const std::string& value) { settings.ids_path = value; });
    arguments.option("--baseline", "PATH", "A model to compare with, which ignores --quantize, --lora, -ctk and -ctv",
                     [&](const std::string& value) { settings.baseline_path = value; });
    arguments.flag("--baseline-on-cpu", "Run the baseline on the CPU, wherever the model runs",
                   settings.baseline_on_cpu);
    arguments.option("--save-logits", "OUT.npy", "Write float32 [positions, vocabulary rows] instead of scoring",
                     [&](const std::string& value) { settings.logits_path = value; });
    arguments.flag("--overwrite", "Let --save-logits replace a file that is not a .npy one", settings.overwrite);
    arguments.option("--chunks", "N", "Stop after N windows",
                     [&](const std::string& value) { settings.windows = parse_limit(value); });
    arguments.option("--skip", "N", "Read each window's first N tokens as a prompt, without scoring them",
                     [&](const std::string& value) { settings.skipped = parse_int(value, 0); });
    arguments.flag("--json", "Print one JSON object", settings.json);
    add_source_flags(arguments, settings.model);
    add_speed_flags(arguments, settings.model.options);
    add_placement_flags(arguments, settings.model.options, "windows of 512; everything for --save-logits");
}

void check_usage(const Settings& settings) {
    require_model(settings.model);
    if (settings.text_path.empty() == settings.ids_path.empty()) {
        fail<UsageError>("give either -f TEXT or --ids FILE.json");
    }
    if (!settings.logits_path.empty() &&
        (!settings.baseline_path.empty() || settings.windows || settings.skipped > 0)) {
        fail<UsageError>("--save-logits scores nothing, so it takes no --baseline, --chunks or --skip");
    }
    if (settings.baseline_on_cpu && settings.baseline_path.empty())
        fail<UsageError>("--baseline-on-cpu needs --baseline PATH");
    if (settings.windows == 0) fail<UsageError>("--chunks 0 leaves nothing to score");
}

struct Input {
    std::vector<Token> tokens;
    bool has_bos = false;  // the first token is one that the tokenizer added
};

Input read_input(const Settings& settings, const std::filesystem::path& model) {
    if (!settings.ids_path.empty()) return {read_ids(settings.ids_path)};
    const std::string text = read_text(settings.text_path);
    const Tokenizer tokenizer = Tokenizer::load(model);
    return {tokenizer.encode(text, {.add_bos = true, .add_eos = true}),
            !tokenizer.encode("", {.add_bos = true}).empty()};
}

void require_tokens(const Settings& settings, std::span<const Token> tokens, int rows) {
    const std::size_t least = settings.logits_path.empty() ? settings.skipped + 2 : 1;
    if (tokens.size() < least) fail("{} has {} tokens: at least {} needed", settings.source(), tokens.size(), least);
    const Token largest = std::ranges::max(tokens);
    if (largest >= rows) fail("{} has the id {}, but the model's last is {}", settings.source(), largest, rows - 1);
}

void require_same_vocabulary(const Tokenizer& model, const Tokenizer& baseline, std::span<const Token> tokens) {
    const int shared = std::min(model.size(), baseline.size());
    for (const Token token : tokens) {
        if (token < shared ? model.bytes(token) != baseline.bytes(token) : model.size() != baseline.size()) {
            fail("--baseline needs the model's vocabulary, but the two disagree on token {}", token);
        }
    }
}

// Naming an earlier result, or an empty file such as mktemp's, asks to replace it. Any other file is likely a slip.
bool is_meant_to_be_replaced(const std::filesystem::path& file) {
    if (!std::filesystem::is_regular_file(file) || ::access(file.c_str(), W_OK) != 0) return false;
    return std::filesystem::canonical(file).extension() == ".npy" || std::filesystem::is_empty(file);
}

OutputOptions output_options(const Settings& settings, const std::filesystem::path& model) {
    OutputOptions options{input_files(model, settings.model),
                          settings.overwrite || is_meant_to_be_replaced(settings.logits_path)};
    const std::string& input = settings.ids_path.empty() ? settings.text_path : settings.ids_path;
    options.inputs.emplace_back(input == "-" ? "/dev/stdin" : input);
    return options;
}

void save_logits(const Settings& settings, Engine& engine, std::span<const Token> tokens, NpyWriter& file) {
    const int context = engine.model().plan().context;
    if (std::ssize(tokens) > context) {
        fail("{} has {} tokens, but the context is {}: raise -c", settings.source(), tokens.size(), context);
    }
    const int rows = engine.model().info().vocabulary_rows;
    engine.score(tokens, 0, [&](int /*position*/, std::span<const float> logits) { file.write_row(logits); });
    file.close();
    notice("wrote float32 [{}, {}] to {}", tokens.size(), rows, settings.logits_path);
}

// A window starts with the last token of the one before, or with BOS, so that each token is predicted once.
Scores score_text(const Settings& settings, Engine& engine, Engine* baseline, const Input& input) {
    const std::int64_t size = settings.model.options.context;
    const std::int64_t all = std::ssize(input.tokens) - 1;
    const std::int64_t total = settings.windows ? std::min(all, *settings.windows * size) : all;
    Scores scores;
    ProgressBar bar;
    for (std::int64_t done = 0; done + settings.skipped < total;) {
        const auto start = input.tokens.begin() + done;
        std::vector<Token> window(start, start + std::min(size, total - done) + 1);
        if (input.has_bos) window.front() = input.tokens.front();
        score_window(engine, baseline, window, settings.skipped, scores);
        done += std::ssize(window) - 1;
        bar.show(fmt::format("perplexity {:.4f}", std::exp(scores.loss / static_cast<double>(scores.positions))), done,
                 total, fmt::format("{} of {} tokens", done, total));
    }
    return scores;
}

void print_scores(const Settings& settings, const Scores& scores) {
    const auto count = static_cast<double>(scores.positions);
    const double perplexity = std::exp(scores.loss / count);
    const double baseline_perplexity = std::exp(scores.baseline_loss / count);
    const double agreement = static_cast<double>(scores.same_top) / count;

    Json fields = {{"scored_tokens", scores.positions}, {"perplexity", perplexity}};
    std::string lines =
        fmt::format("scored tokens        {}\nperplexity           {:.4f}", scores.positions, perplexity);
    if (!settings.baseline_path.empty()) {
        fields.update({{"baseline_perplexity", baseline_perplexity},
                       {"kl_divergence", scores.divergence / count},
                       {"max_kl_divergence", scores.largest_divergence},
                       {"top1_agreement", agreement}});
        lines += fmt::format("\nbaseline perplexity  {:.4f}", baseline_perplexity);
        lines += fmt::format("\nmean KL divergence   {:.6f}", scores.divergence / count);
        lines += fmt::format("\nmax KL divergence    {:.6f}", scores.largest_divergence);
        lines += fmt::format("\ntop-1 agreement      {:.2f}%", 100 * agreement);
    }
    print_line("{}", settings.json ? dump(fields) : lines);
}

std::optional<Engine> load_baseline(const Settings& settings, const Model& model, std::span<const Token> tokens) {
    if (settings.baseline_path.empty()) return std::nullopt;
    require_same_vocabulary(model.tokenizer(), Tokenizer::load(settings.baseline_path), tokens);
    require_tokens(settings, tokens, Model::inspect(settings.baseline_path).vocabulary_rows);
    ModelFlags flags = settings.model;
    flags.options.quantize = Quantize::none;
    flags.options.lora.clear();
    flags.options.key_cache = flags.options.value_cache = CacheType::f16;
    if (settings.baseline_on_cpu) {
        flags.options.device = Device::cpu;
        // The CPU's logits do not depend on the batch, and a small one is slow.
        flags.options.gpu_layers = flags.options.batch = ModelOptions::automatic;
    }
    return Engine(load_model(settings.baseline_path, flags));
}

void evaluate(Words words) {
    Settings settings;
    Arguments arguments("qwen-eval", "Measures a model's perplexity on a text, and its distance from another model.");
    add_flags(arguments, settings);
    if (!arguments.parse(words)) return;
    check_usage(settings);

    const std::filesystem::path path = locate_model(settings.model);
    const ModelInfo info = Model::inspect(path);
    const Input input = read_input(settings, path);
    require_tokens(settings, input.tokens, info.vocabulary_rows);
    const bool saves_logits = !settings.logits_path.empty();
    int& context = settings.model.options.context;
    if (context == 0) {
        context = std::min(saves_logits ? static_cast<int>(input.tokens.size()) : default_window, info.trained_context);
    }
    if (settings.skipped >= context) {
        fail<UsageError>("--skip {} leaves nothing to score in a window of {}: raise -c", settings.skipped, context);
    }

    // Before the model, so that a refusal comes at once.
    std::optional<NpyWriter> file;
    if (saves_logits)
        file.emplace(settings.logits_path, input.tokens.size(), info.vocabulary_rows, output_options(settings, path));
    Engine engine(load_model(path, settings.model));
    const Stopwatch stopwatch;
    if (saves_logits) {
        save_logits(settings, engine, input.tokens, *file);
    } else {
        std::optional<Engine> baseline = load_baseline(settings, engine.model(), input.tokens);
        print_scores(settings, score_text(settings, engine, baseline ? &*baseline : nullptr, input));
    }
    if (settings.model.verbose) report_time("score", stopwatch.ms());
}

}  // namespace
}  // namespace qwenrt::tools

int main(int argc, char** argv) { return qwenrt::tools::run_tool("qwen-eval", argc, argv, qwenrt::tools::evaluate); }
