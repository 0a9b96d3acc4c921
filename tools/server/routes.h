#pragma once

#include "server/http.h"
#include "server/job.h"

namespace qwenrt::tools {

// `service` must outlive the serving.
void add_routes(http::Server& server, Service& service);

}  // namespace qwenrt::tools
