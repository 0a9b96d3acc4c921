#include "server/routes.h"

#include <algorithm>
#include <ctime>

#include "server/api/anthropic.h"
#include "server/api/llama.h"
#include "server/api/openai.h"
#include "server/api/pooling.h"
#include "server/api/responses.h"
#include "server/page_files.h"

namespace qwenrt::tools {
namespace {

using http::Exchange;

constexpr std::string_view page_folder = "/page/";
// The browser itself then refuses outside requests, inline script and style, forms, framing, and markup that DOMPurify
// has not seen.
constexpr const char* page_policy =
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; "
    "trusted-types dompurify";

bool is_public(const Exchange& exchange) {
    const std::string& path = exchange.path();
    return exchange.method() != "POST" && (path == "/" || path == "/health" || path.starts_with(page_folder));
}

void check_access(const AccessRules& rules, Exchange& exchange) {
    const std::string host = exchange.header("Host");
    const std::string origin = exchange.header("Origin");
    rules.check_host(host);
    rules.check_origin(origin, host);
    if (!origin.empty()) exchange.set_header("Access-Control-Allow-Origin", origin);
    if (!is_public(exchange) && exchange.method() != "OPTIONS") rules.check_key(Credentials(exchange));
}

void answer_preflight(Exchange& exchange) {
    exchange.set_status(204);
    exchange.set_header("Access-Control-Allow-Methods", "GET, POST");
    exchange.set_header("Access-Control-Allow-Headers", exchange.header("Access-Control-Request-Headers"));
    exchange.set_header("Access-Control-Max-Age", "600");
}

void serve_page(Exchange& exchange) {
    const std::string_view path = exchange.path();
    std::string_view name = path == "/" ? "index.html" : path.substr(page_folder.size());
    const bool is_this_version = name.starts_with(page_version_folder());
    // A tab from before an upgrade may yet ask for a font.
    if (name.starts_with("v-")) name.remove_prefix(name.find('/') + 1);
    const std::span<const PageFile> files = page_files();
    const auto file = std::ranges::find(files, name, &PageFile::name);
    if (file == files.end()) throw ApiError(404, "not_found", "the chat page has no such file");
    if (is_this_version) exchange.set_header("Cache-Control", "max-age=31536000, immutable");
    exchange.set_header("Content-Security-Policy", page_policy);
    exchange.respond(std::string(file->bytes), file->type);
}

void add_model_routes(http::Server& server, const std::string& name) {
    const Json model = {{"id", name}, {"object", "model"}, {"created", std::time(nullptr)}, {"owned_by", "qwenrt"}};
    server.on_get("/v1/models", [model](Exchange& exchange) {
        exchange.respond(dump({{"object", "list"}, {"data", Json::array({model})}}));
    });
    server.on_get("/v1/models/.{1,255}", [model, name](Exchange& exchange) {
        if (exchange.path() != fmt::format("/v1/models/{}", name)) {
            throw ApiError(404, "model_not_found", "the only model here is " + name, "model");
        }
        exchange.respond(dump(model));
    });
}

void add_llama_routes(http::Server& server, Service& service) {
    server.on_post("/completion", [&](Exchange& exchange) { generate(llama::completion, service, exchange); });
    server.on_post("/infill", [&](Exchange& exchange) { generate(llama::infill, service, exchange); });
    server.on_post("/tokenize", [&](Exchange& exchange) { llama::tokenize(service, exchange); });
    server.on_post("/detokenize", [&](Exchange& exchange) { llama::detokenize(service, exchange); });
}

}  // namespace

void add_routes(http::Server& server, Service& service) {
    server.screen([&](Exchange& exchange) { check_access(service.settings.access, exchange); });
    server.on_options("/.{0,300}", answer_preflight);
    if (!service.settings.no_page) server.on_get("/|/page/.{1,64}", serve_page);
    server.on_get("/health", [&](Exchange& exchange) {
        const HostStatus status = service.host.status();
        if (status.state == HostState::starting || status.state == HostState::stopped) exchange.set_status(503);
        exchange.respond(health_report(status, service.settings.model_name));
    });
    server.on_get("/metrics", [&](Exchange& exchange) {
        exchange.respond(service.metrics.report(service.host.status(), server.responses_by_status()),
                         "text/plain; version=0.0.4");
    });
    add_model_routes(server, service.settings.model_name);
    server.on_post("/v1/responses", [&](Exchange& exchange) { generate(responses::create, service, exchange); });
    server.on_post("/v1/messages", [&](Exchange& exchange) { generate(anthropic::messages, service, exchange); });
    server.on_post("/v1/messages/count_tokens", [&](Exchange& exchange) {
        exchange.respond(dump({{"input_tokens", count_prompt_tokens(anthropic::messages, service, exchange)}}));
    });
    add_pooling_routes(server, service);
    add_llama_routes(server, service);
    server.on_post("/v1/chat/completions",
                   [&](Exchange& exchange) { generate(openai::chat_completions, service, exchange); });
    server.on_post("/v1/completions",
                   [&](Exchange& exchange) { generate(openai::text_completions, service, exchange); });
}

}  // namespace qwenrt::tools
