#include "server/monitoring.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <span>

#include "common/console.h"
#include "common/json.h"

namespace qwenrt::tools {
namespace {

constexpr std::array state_names{"starting", "unloaded", "loading", "ready", "stopped"};  // by HostState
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
    // The last of `counts` is for values above all bounds.
    void add_histogram(std::span<const double> bounds, std::span<const std::uint64_t> counts, double sum) {
        std::uint64_t count = 0;
        for (std::size_t index = 0; index < counts.size(); ++index) {
            const std::string bound = index < bounds.size() ? fmt::format("{}", bounds[index]) : "+Inf";
            add(count += counts[index], fmt::format("_bucket{{le=\"{}\"}}", bound));
        }
        add(sum, "_sum");
        add(count, "_count");
    }
    [[nodiscard]] const std::string& text() const { return text_; }

private:
    std::string_view name_;
    std::string text_;
};

}  // namespace

std::string health_report(const HostStatus& status, const std::string& model_name) {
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
          {"used_tokens", status.engine.used_tokens}}},
        {"queue", {{"running", status.engine.running}, {"waiting", status.engine.waiting}}},
    });
}

void Metrics::count(const Result& result) {
    const std::scoped_lock lock(mutex_);
    ++finished_.at(static_cast<std::size_t>(result.finish_reason));
    prompt_tokens_ += result.prompt_tokens;
    cached_tokens_ += result.cached_tokens;
    generated_tokens_ += result.tokens.size();
    const double seconds = result.timings.first_token_ms / 1000;
    if (seconds == 0) return;
    ++first_tokens_.at(std::ranges::lower_bound(first_token_bounds, seconds) - first_token_bounds.begin());
    first_token_seconds_ += seconds;
}

std::string Metrics::report(const HostStatus& status, const std::map<int, std::uint64_t>& responses_by_status) const {
    const std::scoped_lock lock(mutex_);
    Exposition metrics;
    metrics.declare("counter", "qwenrt_http_responses_total", "Responses, by status.");
    for (const auto& [code, count] : responses_by_status) metrics.add(count, fmt::format("{{status=\"{}\"}}", code));
    metrics.declare("counter", "qwenrt_generations_total", "Generations, by how they ended.");
    for (std::size_t reason = 0; reason < finish_names.size(); ++reason) {
        metrics.add(finished_.at(reason), fmt::format("{{reason=\"{}\"}}", finish_names[reason]));
    }
    metrics.declare("counter", "qwenrt_prompt_tokens_total", "Prompt tokens, cached or not.").add(prompt_tokens_);
    metrics.declare("counter", "qwenrt_cached_tokens_total", "Prompt tokens that were cached.").add(cached_tokens_);
    metrics.declare("counter", "qwenrt_generated_tokens_total", "Generated tokens.").add(generated_tokens_);
    metrics.declare("counter", "qwenrt_preemptions_total", "Requests that a full cache put back.")
        .add(status.engine.preemptions);
    metrics.declare("counter", "qwenrt_model_loads_total", "Times the model was loaded.").add(status.loads);
    metrics.declare("histogram", "qwenrt_first_token_seconds", "Time to the first token, waiting included.")
        .add_histogram(first_token_bounds, first_tokens_, first_token_seconds_);
    metrics.declare("gauge", "qwenrt_requests_running", "Requests in the batch.").add(status.engine.running);
    metrics.declare("gauge", "qwenrt_requests_waiting", "Requests in the queue.").add(status.engine.waiting);
    metrics.declare("gauge", "qwenrt_context_tokens", "The cache's size; 0 without a model.")
        .add(status.plan.cache_tokens);
    metrics.declare("gauge", "qwenrt_context_used_tokens", "Cache held by running requests.")
        .add(status.engine.used_tokens);
    metrics.declare("gauge", "process_resident_memory_bytes", "Resident memory.").add(resident_bytes());
    return metrics.text();
}

}  // namespace qwenrt::tools
