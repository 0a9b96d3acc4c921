#pragma once

#include "server/http_server.h"
#include "server/service.h"
#include "server/settings.h"

namespace qwenrt::tools {

// `service` and `settings` must outlive the serving.
void add_routes(HttpServer& server, Service& service, const ServerSettings& settings);

}  // namespace qwenrt::tools
