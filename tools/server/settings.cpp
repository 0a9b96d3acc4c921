#include "server/settings.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>

#include "common/llama_flags.h"
#include "common/values.h"

namespace qwenrt::tools {
namespace {

constexpr int most_queue = 256;  // each request has a thread
constexpr int seconds_in_a_week = 7 * 24 * 3600;

void add_network_flags(Arguments& arguments, ServerSettings& settings, std::optional<int>& port, bool& no_api_key) {
    arguments.group("Network");
    arguments.option("--host", "ADDRESS", "The address to listen on (default: 127.0.0.1)",
                     [&](const std::string& value) {
                         if (value.empty()) fail<UsageError>("the address is empty");
                         settings.host = lower_case(value);
                     });
    arguments.option("--port", "N", "0 takes a free one (default: 8080)",
                     [&](const std::string& value) { port = parse_int(value, 0, 65535); });
    arguments.option("--api-key", "KEY", "What clients must send as their bearer token (default: QWENRT_API_KEY)",
                     [&](const std::string& value) { settings.access.api_key = value; });
    arguments.flag("--no-api-key", "Serve other machines without a key", no_api_key);
    arguments.option("--allow-origin", "ORIGIN", "Let pages from here call the server; may be repeated",
                     [&](const std::string& value) {
                         for (const std::string& one : split_list(value)) settings.access.allow_origin(one);
                     });
    arguments.option("--allow-host", "NAME", "A host name by which clients reach the server; may be repeated",
                     [&](const std::string& value) {
                         for (const std::string& one : split_list(value)) settings.access.allow_host(one);
                     });
    arguments.option(
        "-to,--timeout", "SECONDS", "How long a client may keep the server waiting (default: 10)",
        [&](const std::string& value) { settings.timeout = std::chrono::seconds(parse_int(value, 1, 3600)); });
}

void add_serving_flags(Arguments& arguments, ServerSettings& settings) {
    arguments.group("Serving");
    arguments.option("-a,--alias", "NAME", "The model's name in the API (default: its file's)",
                     [&](const std::string& value) { settings.model_name = value; });
    add_sharing_flags(arguments, settings.model.options);
    arguments.option("--max-queue", "N", "Requests that may wait; further ones get a 503 (default: 128)",
                     [&](const std::string& value) { settings.max_queue = parse_int(value, 0, most_queue); });
    arguments.option("--prefill-chunk", "N",
                     "Prompt tokens a step while others stream (default: 16 a thread; GPU: 512)",
                     [&](const std::string& value) { settings.prefill_chunk = parse_int(value, 1, most_batch); });
    arguments.flag("--no-webui,--no-ui", "Serve no chat page", settings.no_page);
    arguments.flag("--lazy-load", "Load the model at the first request", settings.lazy_load);
    arguments.option("--idle-unload", "SECONDS", "Free the model after this long without a request",
                     [&](const std::string& value) {
                         settings.idle_unload = std::chrono::seconds(parse_int(value, 1, seconds_in_a_week));
                     });
}

// The commands in llama.vscode's and llama.vim's instructions. Other flags overrule what one sets.
void add_editor_presets(Arguments& arguments, ServerSettings& settings) {
    struct Preset {
        const char* flag;
        const char* model;
        bool has_draft = false;
    };
    static constexpr std::array presets = {Preset{"--fim-qwen-1.5b-default", "Qwen2.5-Coder-1.5B"},
                                           Preset{"--fim-qwen-3b-default", "Qwen2.5-Coder-3B"},
                                           Preset{"--fim-qwen-7b-default", "Qwen2.5-Coder-7B"},
                                           Preset{"--fim-qwen-7b-spec", "Qwen2.5-Coder-7B", true},
                                           Preset{"--fim-qwen-14b-spec", "Qwen2.5-Coder-14B", true},
                                           Preset{"--fim-qwen-30b-default", "Qwen3-Coder-30B-A3B-Instruct"}};
    const auto chosen = std::make_shared<std::optional<Preset>>();
    for (const Preset& preset : presets) arguments.flag(preset.flag, "", [chosen, preset] { *chosen = preset; });
    arguments.after_parsing([&settings, chosen] {
        if (!*chosen) return;
        const auto repository = [](const char* name) { return fmt::format("ggml-org/{}-Q8_0-GGUF", name); };
        ModelFlags& model = settings.model;
        settings.port = 8012;
        if (model.path.empty() && model.repository.empty()) model.repository = repository((*chosen)->model);
        if ((*chosen)->has_draft && model.options.draft_model.empty() && model.draft_repository.empty())
            model.draft_repository = repository("Qwen2.5-Coder-0.5B");
    });
}

void check_key(const ServerSettings& settings, bool no_api_key) {
    const std::optional<std::string>& key = settings.access.api_key;
    if (key && no_api_key) fail<UsageError>("--no-api-key contradicts --api-key or QWENRT_API_KEY; drop one of them");
    if (!key && !no_api_key && !is_loopback(settings.host)) {
        fail<UsageError>("other machines can reach --host {}: set --api-key, or --no-api-key to let anyone in",
                         settings.host);
    }
    // cpp-httplib decodes percent signs in headers.
    const auto is_plain = [](char letter) { return letter > ' ' && letter <= '~' && letter != '%'; };
    if (key && (key->empty() || !std::ranges::all_of(*key, is_plain))) {
        fail<UsageError>("--api-key or QWENRT_API_KEY must be ASCII, with no space or %, and not empty");
    }
}

std::string name_of(const ModelFlags& model) {
    if (!model.repository.empty()) return model.repository;
    std::filesystem::path path = std::filesystem::absolute(model.path).lexically_normal();
    if (!path.has_filename() || path.extension() == ".safetensors") path = path.parent_path();
    return path.extension() == ".gguf" ? path.stem() : path.filename();
}

}  // namespace

std::optional<ServerSettings> parse_server_settings(Words words) {
    ServerSettings settings;
    std::optional<int> port;
    bool no_api_key = false;
    if (const char* key = std::getenv("QWENRT_API_KEY")) settings.access.api_key = key;
    Arguments arguments("qwen-server",
                        "Serves OpenAI's API at /v1, and a chat page at /.\n\n"
                        "  qwen-server -hf Qwen/Qwen2.5-1.5B-Instruct-GGUF\n"
                        "  qwen-server -m model.gguf --host 0.0.0.0 --api-key KEY");
    add_network_flags(arguments, settings, port, no_api_key);
    add_serving_flags(arguments, settings);
    arguments.group("Answers, unless a request says otherwise");
    add_answer_flags(arguments, settings.defaults);
    add_sampling_flags(arguments, settings.defaults.options);
    add_source_flags(arguments, settings.model);
    add_template_flag(arguments, settings.model.options);
    add_speed_flags(arguments, settings.model.options);
    add_placement_flags(arguments, settings.model.options, "the model's, shrunk to fit");
    add_draft_flags(arguments, settings.model);
    add_llama_flags(arguments, settings.model.options);
    add_editor_presets(arguments, settings);
    if (!arguments.parse(words)) return std::nullopt;

    settings.port = port.value_or(settings.port);
    require_model(settings.model);
    check_key(settings, no_api_key);
    settings.defaults.options.speculate = !settings.model.no_speculation;
    settings.defaults.finish();
    settings.access.hosts.insert(settings.host);
    if (settings.model_name.empty()) settings.model_name = name_of(settings.model);
    return settings;
}

}  // namespace qwenrt::tools
