#include "server/monitoring.h"

#include <unistd.h>

#include <array>
#include <fstream>

namespace qwenrt::tools {
namespace {

constexpr std::array state_names{"starting", "unloaded", "loading", "ready", "stopped"};  // by ServiceState
constexpr std::array finish_names{"stop", "length", "cancelled", "error"};                // by FinishReason

std::uint64_t resident_bytes() {
    std::uint64_t mapped_pages = 0;
    std::uint64_t resident_pages = 0;
    std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
    return resident_pages * sysconf(_SC_PAGESIZE);
}

class Exposition {
public:
    // Begins the metric to which the next samples belong.
    Exposition& declare(std::string_view type, std::string_view name, std::string_view help) {
        name_ = name;
        text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
        return *this;
    }
    // `suffix` holds any labels.
    void add(auto value, std::string_view suffix = "") { text_ += fmt::format("{}{} {}\n", name_, suffix, value); }
    [[nodiscard]] const std::string& text() const { return text_; }

private:
    std::string_view name_;
    std::string text_;
};

void add_first_token_times(Exposition& metrics, const Totals& totals) {
    metrics.declare("histogram", "qwenrt_first_token_seconds", "Time to the first token, waiting included.");
    std::uint64_t count = 0;
    for (std::size_t index = 0; index < totals.first_tokens.size(); ++index) {
        const auto& bounds = Totals::first_token_bounds;
        const std::string bound = index < bounds.size() ? fmt::format("{}", bounds[index]) : "+Inf";
        metrics.add(count += totals.first_tokens[index], fmt::format("_bucket{{le=\"{}\"}}", bound));
    }
    metrics.add(totals.first_token_seconds, "_sum");
    metrics.add(count, "_count");
}

}  // namespace

std::string health_report(const ServiceStatus& status, const std::string& model_name) {
    std::vector<Json> devices;
    for (const DevicePlan& device : status.plan.devices) {
        devices.push_back({{"name", device.name},
                           {"description", device.description},
                           {"layers", device.layers},
                           {"bytes", device.bytes()}});
    }
    return dump({
        {"state", state_names.at(static_cast<std::size_t>(status.state))},
        {"model", model_name},
        {"placement", devices},
        {"memory",
         {{"resident_bytes", resident_bytes()},
          {"context_tokens", status.plan.context},
          {"cache_tokens", status.plan.cache_tokens},
          {"used_tokens", status.used_tokens}}},
        {"queue", {{"running", status.running}, {"waiting", status.waiting}}},
    });
}

std::string metrics_report(const ServiceStatus& status, const std::map<int, std::uint64_t>& responses_by_status) {
    const Totals& totals = status.totals;
    Exposition metrics;
    metrics.declare("counter", "qwenrt_http_responses_total", "Responses, by status.");
    for (const auto& [code, count] : responses_by_status) metrics.add(count, fmt::format("{{status=\"{}\"}}", code));
    metrics.declare("counter", "qwenrt_generations_total", "Generations, by how they ended.");
    for (std::size_t reason = 0; reason < finish_names.size(); ++reason) {
        metrics.add(totals.finished.at(reason), fmt::format("{{reason=\"{}\"}}", finish_names[reason]));
    }
    metrics.declare("counter", "qwenrt_prompt_tokens_total", "Prompt tokens, cached or not.").add(totals.prompt_tokens);
    metrics.declare("counter", "qwenrt_cached_tokens_total", "Prompt tokens that were cached.")
        .add(totals.cached_tokens);
    metrics.declare("counter", "qwenrt_generated_tokens_total", "Generated tokens.").add(totals.generated_tokens);
    metrics.declare("counter", "qwenrt_preemptions_total", "Requests that a full cache put back.")
        .add(totals.preemptions);
    metrics.declare("counter", "qwenrt_model_loads_total", "Times the model was loaded.").add(totals.loads);
    add_first_token_times(metrics, totals);
    metrics.declare("gauge", "qwenrt_requests_running", "Requests in the batch.").add(status.running);
    metrics.declare("gauge", "qwenrt_requests_waiting", "Requests in the queue.").add(status.waiting);
    metrics.declare("gauge", "qwenrt_context_tokens", "The cache's size; 0 without a model.")
        .add(status.plan.cache_tokens);
    metrics.declare("gauge", "qwenrt_context_used_tokens", "Cache held by running requests.").add(status.used_tokens);
    metrics.declare("gauge", "process_resident_memory_bytes", "Resident memory.").add(resident_bytes());
    return metrics.text();
}

}  // namespace qwenrt::tools
