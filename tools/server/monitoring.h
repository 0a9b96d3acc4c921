// The bodies of /health and /metrics.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "server/model_host.h"

namespace qwenrt::tools {

std::string health_report(const HostStatus& status, const std::string& model_name);

// Totals over all generations. Thread-safe.
class Metrics {
public:
    void count(const Result& result);
    // In Prometheus's text format.
    [[nodiscard]] std::string report(const HostStatus& status,
                                     const std::map<int, std::uint64_t>& responses_by_status) const;

private:
    static constexpr std::array first_token_bounds{0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0};  // seconds

    mutable std::mutex mutex_;
    std::array<std::uint64_t, 4> finished_{};  // by FinishReason
    std::uint64_t prompt_tokens_ = 0;
    std::uint64_t cached_tokens_ = 0;
    std::uint64_t generated_tokens_ = 0;
    std::array<std::uint64_t, first_token_bounds.size() + 1>
        first_tokens_{};  // by the first bound not below their time
    double first_token_seconds_ = 0;
};

}  // namespace qwenrt::tools
