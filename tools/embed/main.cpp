// qwen-embed: a vector for each line of a file, or each line's relevance to a query.
#include <unistd.h>

#include <optional>

#include "common/diagnostics.h"
#include "common/json.h"
#include "common/model_loading.h"
#include "common/npy.h"
#include "common/ranking.h"
#include "common/text_input.h"
#include "common/values.h"
#include "qwenrt/engine.h"

namespace qwenrt::tools {
namespace {

constexpr std::size_t most_lines = 1 << 22;

struct Settings {
    ModelFlags model;
    std::optional<std::string> input_path, prompt, output_path, query, instruction;
    std::optional<int> top;
    int dimensions = 0;
    bool overwrite = false;

    [[nodiscard]] std::string input() const { return input_path.value_or("-"); }
};

void add_flags(Arguments& arguments, Settings& settings) {
    const auto text = [](std::optional<std::string>& field) {
        return [&field](const std::string& value) { field = value; };
    };
    arguments.option("-f,--file", "TEXT", "A text on each line (default: standard input)", text(settings.input_path));
    arguments.option("-p,--prompt", "TEXT", "One text, in place of a file", text(settings.prompt));
    arguments.option("-o,--output", "OUT.npy", "Write a float32 row for each text, in place of JSON lines",
                     text(settings.output_path));
    arguments.flag("--overwrite", "Replace OUT.npy if it exists", settings.overwrite);
    arguments.option("--dimensions", "N", "Keep the first N values of each vector (default: all)",
                     [&](const std::string& value) { settings.dimensions = parse_int(value, 1); });
    arguments.option("--instruction", "TASK", "Embed the texts as queries for TASK; with --query, rerank for it",
                     text(settings.instruction));
    arguments.option("-q,--query", "TEXT", "Rerank: score the texts for this query, and print the best first",
                     text(settings.query));
    arguments.option("--top", "N", "Print only the N best",
                     [&](const std::string& value) { settings.top = parse_int(value, 1); });
    add_source_flags(arguments, settings.model);
    add_speed_flags(arguments, settings.model.options);
    add_placement_flags(arguments, settings.model.options, "the model's own, as memory allows");
}

void check_usage(const Settings& settings) {
    require_model(settings.model);
    if (settings.prompt && settings.input_path) fail<UsageError>("give either -f TEXT or -p TEXT");
    if (settings.query && settings.dimensions > 0) fail<UsageError>("--query gives scores, which have no --dimensions");
    if (settings.top && (!settings.query || settings.output_path)) fail<UsageError>("--top needs --query, and no -o");
    if (settings.output_path && !settings.output_path->ends_with(".npy")) {
        fail<UsageError>("-o writes NumPy's format: give a name that ends in .npy, or redirect the JSON lines with >");
    }
    if (!settings.prompt && !settings.input_path && isatty(STDIN_FILENO) != 0) {
        fail<UsageError>("give the texts with -f FILE, -p TEXT or a pipe");
    }
}

// Blank lines count, so that a result's index is its line's.
std::vector<std::string> read_texts(const Settings& settings) {
    if (settings.prompt) return {*settings.prompt};
    const std::string path = settings.input();
    const std::string text = read_text(path);
    if (text.empty()) fail("{} is empty", input_name(path));
    std::vector<std::string> lines;
    for (std::size_t start = 0; start < text.size(); start += lines.back().size() + 1) {
        if (lines.size() == most_lines)
            fail("{} is over the limit of {} lines: split it", input_name(path), most_lines);
        lines.push_back(text.substr(start, text.find('\n', start) - start));
    }
    return lines;
}

// Before the weights are read, so that a refusal comes at once.
void check_purpose(const Settings& settings, const ModelInfo& info) {
    if (info.purpose == Purpose::reranking && !settings.query)
        fail<UsageError>("{} is a reranker: give --query", info.name);
    if (settings.dimensions > info.width) {
        fail<UsageError>("--dimensions {} is more than the model's {}", settings.dimensions, info.width);
    }
    if (info.purpose != Purpose::generation) return;
    notice("warning: {} was made to generate text; {} does this far better", info.name,
           settings.query ? "Qwen3-Reranker" : "Qwen3-Embedding");
}

std::optional<NpyWriter> open_output(const Settings& settings, const std::filesystem::path& model, std::size_t rows,
                                     int columns) {
    if (!settings.output_path) return std::nullopt;
    OutputOptions options{input_files(model, settings.model), settings.overwrite};
    if (!settings.prompt) options.inputs.emplace_back(settings.input() == "-" ? "/dev/stdin" : settings.input());
    return NpyWriter(*settings.output_path, rows, columns, options);
}

void print_ranking(const Settings& settings, const std::vector<std::string>& texts, const std::vector<float>& scores) {
    for (const int index : best_first(scores, settings.top)) {
        print_line("{}", dump({{"index", index}, {"relevance_score", scores[index]}, {"text", texts[index]}}));
    }
}

Result run_model(const Settings& settings, Engine& engine, const std::vector<std::string>& texts, NpyWriter* file) {
    ProgressBar bar;
    const auto take = [&](int index, std::span<const float> values) {
        if (file != nullptr) {
            file->write_row(values);
        } else if (!settings.query) {
            bar.clear();
            print_line("{}", dump({{"index", index}, {"embedding", std::vector(values.begin(), values.end())}}));
        }
        bar.show(settings.query ? "reranking" : "embedding", index + 1, texts.size(),
                 fmt::format("{} of {} texts", index + 1, texts.size()));
    };
    if (!settings.query) {
        return engine.embed(
            texts, {.dimensions = settings.dimensions, .instruction = settings.instruction, .on_vector = take});
    }
    const auto on_score = [&](int index, float score) { take(index, {&score, 1}); };
    return engine.rerank(*settings.query, texts, {.instruction = settings.instruction, .on_score = on_score});
}

void embed_file(Words words) {
    Settings settings;
    Arguments arguments("qwen-embed", "Embeds each line of a file, or reranks the lines for a query.");
    add_flags(arguments, settings);
    if (!arguments.parse(words)) return;
    check_usage(settings);

    const std::vector<std::string> texts = read_texts(settings);
    const std::filesystem::path path = locate_model(settings.model);
    const ModelInfo info = Model::inspect(path);
    check_purpose(settings, info);
    const int width = settings.dimensions > 0 ? settings.dimensions : info.width;
    const int columns = settings.query ? 1 : width;
    std::optional<NpyWriter> file = open_output(settings, path, texts.size(), columns);

    Engine engine(load_model(path, settings.model));
    const Stopwatch stopwatch;
    const Result result = run_model(settings, engine, texts, file ? &*file : nullptr);
    if (settings.model.verbose) {
        report_time(fmt::format("run {} tokens ({} cached)", result.prompt_tokens, result.cached_tokens),
                    stopwatch.ms());
    }
    if (file) {
        file->close();
        notice("wrote float32 [{}, {}] to {}", texts.size(), columns, *settings.output_path);
    } else if (settings.query) {
        print_ranking(settings, texts, result.scores);
    }
}

}  // namespace
}  // namespace qwenrt::tools

int main(int argc, char** argv) { return qwenrt::tools::run_tool("qwen-embed", argc, argv, qwenrt::tools::embed_file); }
