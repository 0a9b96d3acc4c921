#include "common/model_loading.h"

#include "common/console.h"
#include "common/diagnostics.h"
#include "qwenrt/hub.h"
#include "qwenrt/output.h"

namespace qwenrt::tools {
namespace {

std::filesystem::path download_model(const std::string& repository, [[maybe_unused]] bool verbose,
                                     [[maybe_unused]] const std::stop_token& stop) {
#ifdef QWENRT_HAS_HUB
    ProgressBar bar;
    const LogLevel least = verbose ? LogLevel::debug : LogLevel::info;
    const auto check = [&](const std::filesystem::path& preview) { require_support(repository, preview); };
    const Stopwatch stopwatch;
    std::filesystem::path path = hub::download(repository, {show_progress(bar), show_log(bar, least), stop, check});
    bar.clear();
    if (verbose) report_time("download", stopwatch.ms());
    return path;
#else
    fail("-hf needs a build with -DQWENRT_BUILD_HUB=ON: rebuild, or download {} and give it to -m", repository);
#endif
}

}  // namespace

// Any other failure may come from what the preview lacks.
void require_support(const std::string& repository, const std::filesystem::path& preview) {
    try {
        Model::inspect(preview);
    } catch (const Error& error) {
        if (error.code() != ErrorCode::unsupported) return;
        std::string_view reason = error.what();
        const std::string folder = preview.parent_path().string() + '/';
        if (reason.starts_with(folder)) reason.remove_prefix(folder.size());
        throw Error(error.code(), fmt::format("{} was not downloaded: {}", repository, reason));
    }
}

ProgressCallback show_progress(ProgressBar& bar) {
    return [&bar](const Progress& progress) {
        bar.show(progress.item, progress.done_bytes, progress.total_bytes,
                 fmt::format("{} of {}", format_bytes(progress.done_bytes), format_bytes(progress.total_bytes)));
    };
}

LogCallback show_log(ProgressBar& bar, LogLevel least) {
    return [&bar, least](LogLevel level, std::string_view line) {
        if (level < least) return;
        bar.clear();
        notice("{}{}", level == LogLevel::warning ? "warning: " : "", line);
    };
}

std::filesystem::path locate_model(const ModelFlags& flags, const std::stop_token& stop) {
    require_model(flags);
    if (flags.verbose) report_version();
    return flags.repository.empty() ? flags.path : download_model(flags.repository, flags.verbose, stop).string();
}

std::vector<std::filesystem::path> input_files(const std::filesystem::path& model, const ModelFlags& flags) {
    std::vector<std::filesystem::path> files = model_files(model);
    for (const LoraAdapter& adapter : flags.options.lora) {
        const std::vector<std::filesystem::path> own = model_files(adapter.path);
        files.insert(files.end(), own.begin(), own.end());
    }
    return files;
}

ModelFlags with_drafts(ModelFlags flags, const std::stop_token& stop) {
    flags.options.speculate = !flags.no_speculation;
    if (flags.options.speculate && !flags.draft_repository.empty())
        flags.options.draft_model = download_model(flags.draft_repository, flags.verbose, stop);
    return flags;
}

std::vector<LocalModel> list_local_models() {
    std::vector<LocalModel> models = list_ollama_models();
#ifdef QWENRT_HAS_HUB
    const std::vector<LocalModel> cached = hub::list_cached_models();
    models.insert(models.begin(), cached.begin(), cached.end());
#else
    notice("warning: Hugging Face's cache is left out, since that needs a build with -DQWENRT_BUILD_HUB=ON");
#endif
    return models;
}

Model load_model(const std::filesystem::path& path, const ModelFlags& flags, const std::stop_token& stop) {
    ProgressBar bar;
    ModelOptions options = flags.options;
    options.on_progress = show_progress(bar);
    options.on_log = show_log(bar, flags.verbose ? LogLevel::debug : LogLevel::warning);
    options.stop = stop;
    if (flags.verbose) {
        report_files(path);
        for (const LoraAdapter& adapter : options.lora)
            notice("adapter: {} (scale {})", adapter.path.string(), adapter.scale);
    }
    const Stopwatch stopwatch;
    Model model = Model::load(path, options);
    bar.clear();
    if (flags.verbose) {
        report_time("load", stopwatch.ms());
        report_model(model);
    } else {
        notice("{}", dimmed(model.plan().summary));
    }
    return model;
}

std::string device_names(const Plan& plan) {
    std::string names;
    for (const DevicePlan& device : plan.devices) {
        if (device.layers > 0) names += names.empty() ? device.name : "+" + device.name;
    }
    return names;
}

}  // namespace qwenrt::tools
