#include "common/diagnostics.h"

#include <sys/utsname.h>

#include <mutex>

#include "common/console.h"
#include "qwenrt/output.h"

namespace qwenrt::tools {
namespace {

// What it makes of a conversation says more than its source, and is shorter.
std::string describe_template(const ChatTemplate& chat_template) {
    try {
        return dump(chat_template.render({{"user", "MESSAGE"}}));
    } catch (const Error& error) {
        return error.what();
    }
}

}  // namespace

void report_version() {
    static std::once_flag once;
    std::call_once(once, [] {
        utsname system{};
        ::uname(&system);
        notice("version: qwenrt {} on {} {} {}", version(), +system.sysname, +system.release, +system.machine);
    });
}

void report_files(const std::filesystem::path& model) {
    report_version();
    try {
        for (const std::filesystem::path& file : model_files(model)) {
            std::error_code absent;
            const std::uintmax_t size = std::filesystem::file_size(file, absent);
            notice("file: {} ({})", file.string(), absent ? absent.message() : fmt::format("{} bytes", size));
        }
    } catch (const Error&) {
        // If this matters to the tool, its own reading reports it.
        notice("file: {}", model.string());
    }
}

void report_model(const Model& model) {
    const ModelInfo& info = model.info();
    notice("model: {}, {} in {} {}, {} layers, trained for {} tokens", info.name, info.architecture, info.quantization,
           info.format, info.layers, info.trained_context);
    const Plan& plan = model.plan();
    notice("plan: context {}, batch {}, cache of {} tokens", plan.context, plan.batch, plan.cache_tokens);
    for (const DevicePlan& device : plan.devices) {
        notice("plan: {} ({}) has {} layers: weights {}, cache {}, scratch {}", device.name, device.description,
               device.layers, format_bytes(device.weight_bytes), format_bytes(device.cache_bytes),
               format_bytes(device.scratch_bytes));
    }
    notice("template: {}", describe_template(model.chat_template()));
    report_sampling("recommended sampling", info.sampling);
}

void report_sampling(std::string_view label, const Sampling& sampling) {
    std::string values;
    const Json fields = sampling_fields(sampling);
    for (const auto& [name, value] : fields.items()) {
        values += fmt::format("{}{} {}", values.empty() ? "" : ", ", name, dump(value));
    }
    if (sampling.seed) values += fmt::format(", seed {}", *sampling.seed);
    notice("{}: {}", label, values);
}

void report_time(std::string_view phase, double ms) { notice("time: {} {:.1f} ms", phase, ms); }

Json sampling_fields(const Sampling& sampling) {
    return {
        {"temperature", sampling.temperature.value_or(1)},
        {"top_k", sampling.top_k.value_or(0)},
        {"top_p", sampling.top_p.value_or(1)},
        {"min_p", sampling.min_p.value_or(0)},
        {"repeat_penalty", sampling.repeat_penalty.value_or(1)},
        {"presence_penalty", sampling.presence_penalty.value_or(0)},
        {"frequency_penalty", sampling.frequency_penalty.value_or(0)},
    };
}

}  // namespace qwenrt::tools
