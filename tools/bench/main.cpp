// qwen-bench: prefill and decode speed.
#include <algorithm>

#include "bench/measure.h"
#include "bench/report.h"
#include "common/arguments.h"
#include "common/console.h"
#include "common/model_flags.h"
#include "common/model_loading.h"
#include "common/values.h"

namespace qwenrt::tools {
namespace {

struct Settings {
    ModelFlags model;
    std::vector<std::string> paths, repositories;
    std::vector<int> prompts, generations, depths, sequences, batches, threads, gpu_layers;
    std::vector<Test> combined;
    int repetitions = 5;
    bool no_warm_up = false;
    bool profile = false;
    Format format = Format::markdown;
};

template <class T>
void append(std::vector<T>& list, const std::vector<T>& more) {
    list.insert(list.end(), more.begin(), more.end());
}

Arguments::ValueCallback numbers_into(std::vector<int>& list, int least, int most = most_tokens) {
    return [&list, least, most](const std::string& value) { append(list, parse_int_list(value, least, most)); };
}

std::vector<int> parse_gpu_layer_list(const std::string& text) {
    std::vector<int> counts;
    for (const std::string& item : split_list(text)) {
        const bool is_range = item.find('-', 1) != std::string::npos;
        append(counts, is_range ? parse_int_list(item, 0) : std::vector{parse_gpu_layers(item)});
    }
    return counts;
}

Test parse_combined(const std::string& text) {
    const std::vector<std::string> counts = split_list(text);
    if (counts.size() != 2) fail<UsageError>("'{}' is not two counts, such as 512,128", text);
    return {.prompt = parse_int(counts[0], 0), .generated = parse_int(counts[1], 0)};
}

void add_test_flags(Arguments& arguments, Settings& settings) {
    arguments.group("Tests");
    arguments.option("-p,--n-prompt", "LIST", "Prompt tokens (default: 512)", numbers_into(settings.prompts, 0));
    arguments.option("-n,--n-gen", "LIST", "Generated tokens (default: 128)", numbers_into(settings.generations, 0));
    arguments.option("-pg,--prompt-gen", "P,N", "A prompt and its answer, timed together",
                     [&](const std::string& value) { settings.combined.push_back(parse_combined(value)); });
    arguments.option("-d,--n-depth", "LIST", "Tokens already cached (default: 0)", numbers_into(settings.depths, 0));
    arguments.option("-np,--parallel", "LIST", "Sequences that run each test together, up to 256; t/s is their total",
                     numbers_into(settings.sequences, 1, ModelOptions::max_parallel));
    arguments.option("-r,--repetitions", "N", "Timed runs of each test (default: 5)",
                     [&](const std::string& value) { settings.repetitions = parse_int(value, 1, 1'000'000); });
    arguments.flag("--no-warmup", "Skip the untimed run before each test", settings.no_warm_up);
    arguments.flag("--profile", "Add each operation's part of the time", settings.profile);
    arguments.option("-o,--output", "md|json|jsonl|csv", "The format (default: md)", [&](const std::string& value) {
        using enum Format;
        settings.format =
            parse_choice<Format>(value, {{"md", markdown}, {"json", json}, {"jsonl", jsonl}, {"csv", csv}});
    });
}

void add_model_flags(Arguments& arguments, Settings& settings) {
    arguments.group("Models");
    arguments.option("-m,--model", "LIST", "GGUF files, or Hugging Face folders",
                     [&](const std::string& value) { append(settings.paths, split_list(value)); });
    arguments.option("-hf,--hf-repo", "LIST", "ORG/NAME[:QUANT] on Hugging Face",
                     [&](const std::string& value) { append(settings.repositories, split_list(value)); });
    add_verbose_flag(arguments, settings.model.verbose);
    arguments.option("-t,--threads", "LIST", "CPU threads (default: the physical cores at hand)",
                     numbers_into(settings.threads, 1, most_threads));
    arguments.option("-b,--batch-size", "LIST", "Most tokens in one step (default: 512; GPU or experts: up to 2048)",
                     numbers_into(settings.batches, 1, most_batch));
    arguments.option("-ngl,--n-gpu-layers,--gpu-layers", "LIST", "Layers on the GPU: N, all or auto (the default)",
                     [&](const std::string& value) { append(settings.gpu_layers, parse_gpu_layer_list(value)); });
    add_placement_flags(arguments, settings.model.options, "what the tests need");
}

void fill_defaults(Settings& settings) {
    if (settings.prompts.empty()) settings.prompts = {512};
    if (settings.generations.empty()) settings.generations = {128};
    if (settings.depths.empty()) settings.depths = {0};
    if (settings.batches.empty()) settings.batches = {settings.model.options.batch};
    if (settings.threads.empty()) settings.threads = {default_threads()};
    if (settings.gpu_layers.empty()) settings.gpu_layers = {ModelOptions::automatic};
}

std::vector<Test> list_tests(const Settings& settings) {
    std::vector<Test> tests;
    for (const int depth : settings.depths) {
        for (const int prompt : settings.prompts) tests.push_back({prompt, 0, depth});
        for (const int generated : settings.generations) tests.push_back({0, generated, depth});
        for (const Test& test : settings.combined) tests.push_back({test.prompt, test.generated, depth});
    }
    std::erase_if(tests, [](const Test& test) { return test.timed_tokens() == 0; });
    if (tests.empty()) fail<UsageError>("nothing to time: give -p, -n or -pg a count above 0");
    if (settings.sequences.empty()) return tests;
    std::vector<Test> together;
    for (const Test& test : tests) {
        for (const int count : settings.sequences) together.push_back({test.prompt, test.generated, test.depth, count});
    }
    return together;
}

void make_room_for(const std::vector<Test>& tests, ModelOptions& options) {
    const std::int64_t context = std::ranges::max(tests, {}, &Test::context).context();
    const std::int64_t cache_tokens = std::ranges::max(tests, {}, &Test::cache_tokens).cache_tokens();
    if (cache_tokens > most_context) {
        fail<UsageError>("the tests need a cache of {} tokens, but the most is {}: lower -p, -n, -d or -np",
                         cache_tokens, most_context);
    }
    if (options.context != 0 && options.context < context)
        fail<UsageError>("the tests need a context of {}, but -c is {}", context, options.context);
    options.context = std::max(options.context, static_cast<int>(context));
    options.cache_tokens = std::max(options.context, static_cast<int>(cache_tokens));
    options.parallel = std::ranges::max(tests, {}, &Test::sequences).sequences;
}

void require_row_for_each_sequence(const Settings& settings) {
    for (const int batch : settings.batches) {
        for (const int count : settings.sequences) {
            if (batch == ModelOptions::automatic || batch >= count) continue;
            fail<UsageError>("-np {} needs steps of as many tokens, but -b is {}", count, batch);
        }
    }
}

// Before any timing, so that a mistyped path does not end a long run halfway.
std::vector<std::filesystem::path> locate_models(const Settings& settings) {
    std::vector<std::filesystem::path> paths(settings.paths.begin(), settings.paths.end());
    for (const std::string& repository : settings.repositories) {
        paths.push_back(locate_model({.repository = repository, .verbose = settings.model.verbose}));
    }
    if (paths.empty()) fail<UsageError>("name a model, with -m PATH or -hf ORG/NAME");
    for (const std::filesystem::path& path : paths) Model::inspect(path);
    return paths;
}

void run_tests(const std::filesystem::path& path, const Settings& settings, const std::vector<Test>& tests,
               Report& report) {
    const Model model = load_model(path, settings.model);
    ModelOptions options = settings.model.options;
    if (options.batch == ModelOptions::automatic) options.batch = model.plan().batch;
    for (const int threads : settings.threads) {
        options.threads = threads;
        Engine engine(model, {.threads = threads});
        for (const Test& test : tests) {
            Samples samples = measure(engine, test, settings.repetitions, !settings.no_warm_up);
            // A machine's speed drifts, so each test gets ceilings of its own.
            report.add({path, model, options, test, std::move(samples), engine.measure_ceilings()});
        }
    }
}

void bench(Words words) {
    Settings settings;
    Arguments arguments("qwen-bench",
                        "Times prefill and decode on random tokens, for every combination of the values given.\n"
                        "A LIST is values and ranges: 1,2,8-64*2,100-300+100. A count of 0 skips its test.");
    add_test_flags(arguments, settings);
    add_model_flags(arguments, settings);
    if (!arguments.parse(words)) return;
    fill_defaults(settings);
    require_row_for_each_sequence(settings);

    const std::vector<Test> tests = list_tests(settings);
    ModelOptions& options = settings.model.options;
    make_room_for(tests, options);
    options.threads = std::ranges::max(settings.threads);
    Report report(settings.format, {.profile = settings.profile, .sequences = !settings.sequences.empty()});
    for (const std::filesystem::path& path : locate_models(settings)) {
        for (const int gpu_layers : settings.gpu_layers) {
            for (const int batch : settings.batches) {
                options.gpu_layers = gpu_layers;
                options.batch = batch;
                run_tests(path, settings, tests, report);
            }
        }
    }
    report.finish();
}

}  // namespace
}  // namespace qwenrt::tools

int main(int argc, char** argv) { return qwenrt::tools::run_tool("qwen-bench", argc, argv, qwenrt::tools::bench); }
