// The bodies of /health and /metrics.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "server/service.h"

namespace qwenrt::tools {

std::string health_report(const ServiceStatus& status, const std::string& model_name);
// In Prometheus's text format.
std::string metrics_report(const ServiceStatus& status, const std::map<int, std::uint64_t>& responses_by_status);

}  // namespace qwenrt::tools
