#include "bench/report.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <numeric>

#include "common/console.h"
#include "common/json.h"
#include "common/model_flags.h"
#include "common/model_loading.h"

namespace qwenrt::tools {
namespace {

struct Spread {
    double mean = 0;
    double deviation = 0;
};

template <class T>
Spread spread(const std::vector<T>& samples) {
    const auto count = static_cast<double>(samples.size());
    const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / count;
    double squares = 0;
    for (const T sample : samples) squares += std::pow(static_cast<double>(sample) - mean, 2);
    return {mean, count > 1 ? std::sqrt(squares / (count - 1)) : 0};
}

struct Figures {
    std::vector<double> rates;  // tokens/s
    Spread rate;
    Spread nanoseconds;
    double gb_per_s = 0;
    double gops = 0;
    double ceiling_share = 0;
    std::vector<OperationTime> profile;  // of one run; empty unless asked for
    std::optional<int> sequences;        // likewise
};

// A decode test's first step is profiled but not timed, so the times are scaled to add up to one run.
std::vector<OperationTime> scaled_profile(std::vector<OperationTime> profile, double seconds) {
    double total = 0;
    for (const OperationTime& operation : profile) total += operation.seconds;
    for (OperationTime& operation : profile) operation.seconds *= seconds / total;
    return profile;
}

Figures figures_of(const Measurement& row, Extras extras) {
    Figures figures;
    for (const std::int64_t sample : row.samples.nanoseconds) {
        figures.rates.push_back(1e9 * row.test.timed_tokens() / static_cast<double>(sample));
    }
    figures.rate = spread(figures.rates);
    figures.nanoseconds = spread(row.samples.nanoseconds);
    const Work work = least_work(row.model.info(), row.test, row.options, row.ceilings);
    figures.gb_per_s = work.bytes / figures.nanoseconds.mean;
    figures.gops = work.operations / figures.nanoseconds.mean;
    figures.ceiling_share = 1e9 * work.seconds / figures.nanoseconds.mean;
    if (extras.sequences) figures.sequences = row.test.sequences;
    if (extras.profile) figures.profile = scaled_profile(row.samples.profile, figures.nanoseconds.mean / 1e9);
    return figures;
}

std::string test_name(const Test& test) {
    std::string name = test.prompt > 0 ? fmt::format("pp{}", test.prompt) : "";
    if (test.generated > 0) name += fmt::format("{}tg{}", name.empty() ? "" : "+", test.generated);
    return test.depth > 0 ? fmt::format("{} @ d{}", name, test.depth) : name;
}

std::string model_type(const ModelInfo& model) {
    const double millions = static_cast<double>(model.parameters) / 1e6;
    const std::string size =
        millions < 999.5 ? fmt::format("{:.3g}M", millions) : fmt::format("{:.2f}B", millions / 1000);
    return fmt::format("{} {} {}", model.architecture, size, model.quantization);
}

std::string type_name(CacheType type) { return type == CacheType::q8_0 ? "q8_0" : "f16"; }

// The CPU, or the GPUs, as far as they take part.
struct Hardware {
    std::string description;
    int layers = 0;
    int expert_layers = 0;
};

Hardware hardware(const Plan& plan, std::string_view kind) {
    Hardware found;
    for (const DevicePlan& device : plan.devices) {
        if (!device.name.starts_with(kind)) continue;
        found.description += found.description.empty() ? device.description : ", " + device.description;
        found.layers += device.layers;
        found.expert_layers += device.expert_layers;
    }
    return found;
}

std::string utc_now() {
    const std::time_t now = std::time(nullptr);
    std::tm fields{};
    std::array<char, 32> text{};
    return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", gmtime_r(&now, &fields))};
}

Json summary_fields(const Measurement& row, const Figures& figures) {
    const ModelInfo& model = row.model.info();
    const Hardware gpus = hardware(row.model.plan(), "cuda");
    const Ceilings ceilings = row.ceilings.value_or(Ceilings{});
    Json fields{
        {"build_commit", fmt::format("qwenrt {}", version())},
        {"cpu_info", hardware(row.model.plan(), "cpu").description},
        {"gpu_info", gpus.description},
        {"backends", gpus.layers > 0 ? "CUDA" : "CPU"},
        {"devices", device_names(row.model.plan())},
        {"model_filename", row.path},
        {"model_type", model_type(model)},
        {"model_size", model.weight_bytes},
        {"model_n_params", model.parameters},
        {"n_batch", row.options.batch},
        {"n_ubatch", row.options.batch},
        {"n_threads", row.options.threads},
        {"type_k", type_name(row.options.key_cache)},
        {"type_v", type_name(row.options.value_cache)},
        {"n_gpu_layers", gpus.layers},
        {"n_cpu_moe", gpus.layers > 0 ? hardware(row.model.plan(), "cpu").expert_layers : 0},
        {"flash_attn", true},
        {"n_prompt", row.test.prompt},
        {"n_gen", row.test.generated},
        {"n_depth", row.test.depth},
        {"test_time", utc_now()},
        {"avg_ns", std::llround(figures.nanoseconds.mean)},
        {"stddev_ns", std::llround(figures.nanoseconds.deviation)},
        {"avg_ts", figures.rate.mean},
        {"stddev_ts", figures.rate.deviation},
        {"avg_ms", figures.nanoseconds.mean / 1e6},
        {"ms_per_token", figures.nanoseconds.mean / 1e6 / row.test.timed_tokens()},
        {"gb_per_s", figures.gb_per_s},
        {"gops", figures.gops},
        {"ceiling_share", figures.ceiling_share},
        {"ceiling_gb_per_s", ceilings.bytes_per_s / 1e9},
        {"ceiling_gops", ceilings.product_operations_per_s / 1e9},
    };
    if (figures.sequences) fields.emplace("n_parallel", *figures.sequences);
    for (const auto& [name, seconds] : figures.profile) fields.emplace(fmt::format("{}_ms", name), seconds * 1e3);
    return fields;
}

Json to_json(const Measurement& row, const Figures& figures) {
    Json fields = summary_fields(row, figures);
    fields.emplace("samples_ns", row.samples.nanoseconds);
    fields.emplace("samples_ts", figures.rates);
    return fields;
}

void print_csv(const Json& fields, bool with_header) {
    std::string header;
    std::string values;
    for (const auto& [name, value] : fields.items()) {
        header += fmt::format(",{}", name);
        values += ",\"";
        for (const char letter : plain_text(value)) values.append(letter == '"' ? 2 : 1, letter);
        values += '"';
    }
    if (with_header) print_line("{}", header.substr(1));
    print_line("{}", values.substr(1));
}

void print_markdown(const Measurement& row, const Figures& figures, bool with_header) {
    struct Cell {
        std::string title;
        std::size_t width;
        std::string text;
    };
    const Hardware gpus = hardware(row.model.plan(), "cuda");
    std::vector<Cell> cells = {
        {"model", 18, model_type(row.model.info())},
        {"size", 10, format_bytes(row.model.info().weight_bytes)},
        {"backend", 7, gpus.layers > 0 ? "CUDA" : "CPU"},
        {"ngl", 3, std::to_string(gpus.layers)},
        {"threads", 7, std::to_string(row.options.threads)},
        {"batch", 5, std::to_string(row.options.batch)},
        {"test", 14, test_name(row.test)},
        {"t/s", 17, fmt::format("{:.2f} ± {:.2f}", figures.rate.mean, figures.rate.deviation)},
        {"ms", 8, fmt::format("{:.2f}", figures.nanoseconds.mean / 1e6)},
        {"GB/s", 6, fmt::format("{:.1f}", figures.gb_per_s)},
        {"GOPS", 8, fmt::format("{:.1f}", figures.gops)},
        {"of ceiling", 10, row.ceilings ? fmt::format("{:.0f}%", 100 * figures.ceiling_share) : "n/a"},
    };
    if (row.options.key_cache != CacheType::f16 || row.options.value_cache != CacheType::f16) {
        cells.insert(
            std::ranges::find(cells, "test", &Cell::title),
            {{"type_k", 6, type_name(row.options.key_cache)}, {"type_v", 6, type_name(row.options.value_cache)}});
    }
    if (figures.sequences) {
        cells.insert(std::ranges::find(cells, "test", &Cell::title), Cell{"np", 3, std::to_string(*figures.sequences)});
    }
    for (const auto& [name, seconds] : figures.profile) {
        cells.push_back({std::string(name), std::max<std::size_t>(name.size(), 6),
                         fmt::format("{:.1f}%", 1e11 * seconds / figures.nanoseconds.mean)});
    }
    std::string titles;
    std::string rule;
    std::string values;
    for (const Cell& cell : cells) {
        titles += fmt::format("| {:>{}} ", cell.title, cell.width);
        rule += fmt::format("| {:->{}} ", ':', cell.width);
        values += fmt::format("| {:>{}} ", cell.text, cell.width);
    }
    if (with_header) print_line("{}|\n{}|", titles, rule);
    print_line("{}|", values);
}

}  // namespace

void Report::add(const Measurement& measurement) {
    const Figures figures = figures_of(measurement, extras_);
    switch (format_) {
        case Format::markdown:
            print_markdown(measurement, figures, is_first_);
            break;
        case Format::json:
            json_ += fmt::format("{}\n  {}", is_first_ ? "" : ",", dump(to_json(measurement, figures)));
            break;
        case Format::jsonl:
            print_line("{}", dump(to_json(measurement, figures)));
            break;
        case Format::csv:
            print_csv(summary_fields(measurement, figures), is_first_);
            break;
    }
    is_first_ = false;
}

void Report::finish() const {
    if (format_ == Format::json) print_line("[{}\n]", json_);
}

}  // namespace qwenrt::tools
