// What qwen-server's flags ask for.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "common/generation_flags.h"
#include "common/model_flags.h"
#include "server/access.h"

namespace qwenrt::tools {

struct ServerSettings {
    ModelFlags model;
    std::string model_name;
    GenerationFlags defaults;
    AccessRules access;
    std::string host = "127.0.0.1";
    int port = 8080;
    int max_queue = 128;
    std::optional<int> prefill_chunk;
    std::chrono::seconds timeout{10};
    std::optional<std::chrono::seconds> idle_unload;
    bool lazy_load = false;
    bool no_page = false;

    [[nodiscard]] int max_requests() const { return model.options.parallel + max_queue; }
};

// Empty after --help or --version.
std::optional<ServerSettings> parse_server_settings(Words words);

}  // namespace qwenrt::tools
