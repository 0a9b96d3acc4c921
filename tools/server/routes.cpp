#include "server/routes.h"

#include <ctime>
#include <memory>
#include <mutex>

#include "server/monitoring.h"
#include "server/requests.h"
#include "server/responses.h"

namespace qwenrt::tools {
namespace {

using httplib::Request;
using httplib::Response;

constexpr const char* json_type = "application/json";
constexpr const char* events_type = "text/event-stream";
constexpr std::string_view page =
#include "server/page.inc"
    ;
// The browser itself then refuses outside requests, framing, and markup made from strings.
constexpr const char* page_policy =
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

void check_access(const AccessRules& rules, const Request& request, Response& response) {
    const std::string host = request.get_header_value("Host");
    const std::string origin = request.get_header_value("Origin");
    rules.check_host(host);
    rules.check_origin(origin, host);
    if (!origin.empty()) response.set_header("Access-Control-Allow-Origin", origin);
    const bool is_public = request.method != "POST" && (request.path == "/" || request.path == "/health");
    if (!is_public && request.method != "OPTIONS") rules.check_key(request.get_header_value("Authorization"));
}

void answer_preflight(const Request& request, Response& response) {
    response.status = 204;
    response.set_header("Access-Control-Allow-Methods", "GET, POST");
    response.set_header("Access-Control-Allow-Headers", request.get_header_value("Access-Control-Request-Headers"));
    response.set_header("Access-Control-Max-Age", "600");
}

// Parsing and tokenizing take many times a body's size in memory, and a core from the engine. Large ones take turns.
std::unique_lock<std::mutex> take_turn(const Request& request) {
    static std::mutex turn;
    constexpr std::size_t large_bytes = std::size_t{256} << 10;
    return request.body.size() < large_bytes ? std::unique_lock<std::mutex>() : std::unique_lock(turn);
}

// A request on its way through the engine. A stream outlives its handler.
struct Exchange {
    explicit Exchange(Service& service) : generation(service, HttpServer::connection().socket()) {}

    // False if the client has left.
    bool stream(httplib::DataSink& sink) {
        const auto send = [&](const std::string& events) { return sink.write(events.data(), events.size()); };
        try {
            for (; send(completion->events(update)); update = generation.await_update()) {
                if (update.result) return true;
            }
            return false;
        } catch (const ApiError& error) {
            return send(server_sent_event(error.body()));
        }
    }

    Service::Generation generation;
    std::optional<Completion> completion;
    Update update;
};

void complete(Endpoint endpoint, Service& service, const ServerSettings& settings, const Request& http,
              Response& response) {
    HttpServer::connection().end_request();
    HttpServer::connection().hold();
    const auto exchange = std::make_shared<Exchange>(service);
    {
        const auto turn = take_turn(http);
        const ApiRequest request = parse_request(endpoint, http.body, settings.defaults);
        const PromptEncoder model = exchange->generation.await_model();
        exchange->generation.start(encode_prompt(request, model), request.options, request.streams);
        exchange->completion.emplace(request, settings.model_name, model.tokenizer);
    }
    // The status waits for the first text, so that an early failure has its own, and a proxy can try elsewhere.
    exchange->update = exchange->generation.await_update();
    if (!exchange->completion->streams()) {
        return response.set_content(exchange->completion->whole(*exchange->update.result), json_type);
    }
    response.set_header("X-Accel-Buffering", "no");
    const auto provide = [exchange](std::size_t /*offset*/, httplib::DataSink& sink) {
        if (!exchange->stream(sink)) return false;
        sink.done();
        return true;
    };
    // nginx speaks this version by default. It has no chunks: a stream ends with its connection.
    if (http.version == "HTTP/1.0") return response.set_content_provider(events_type, provide);
    response.set_chunked_content_provider(events_type, provide);
}

void add_model_routes(HttpServer& server, const std::string& name) {
    const Json model =
        Json::object({{"id", name}, {"object", "model"}, {"created", std::time(nullptr)}, {"owned_by", "qwenrt"}});
    server.Get("/v1/models", [model](const Request& /*request*/, Response& response) {
        response.set_content(Json::object({{"object", "list"}, {"data", std::vector{model}}}).text(), json_type);
    });
    server.Get("/v1/models/(.{1,255})", [model, name](const Request& request, Response& response) {
        if (request.matches[1] != name)
            throw ApiError(404, "model_not_found", "the only model here is " + name, "model");
        response.set_content(model.text(), json_type);
    });
}

}  // namespace

void add_routes(HttpServer& server, Service& service, const ServerSettings& settings) {
    server.screen(
        [&](const Request& request, Response& response) { check_access(settings.access, request, response); });
    server.Options("/.{0,300}", answer_preflight);
    server.Get("/", [](const Request& /*request*/, Response& response) {
        response.set_header("Content-Security-Policy", page_policy);
        response.set_content(std::string(page), "text/html; charset=utf-8");
    });
    server.Get("/health", [&](const Request& /*request*/, Response& response) {
        const ServiceStatus status = service.status();
        if (status.state == ServiceState::starting || status.state == ServiceState::stopped) response.status = 503;
        response.set_content(health_report(status, settings.model_name), json_type);
    });
    server.Get("/metrics", [&](const Request& /*request*/, Response& response) {
        response.set_content(metrics_report(service.status(), server.responses_by_status()),
                             "text/plain; version=0.0.4");
    });
    add_model_routes(server, settings.model_name);
    server.Post("/v1/chat/completions", [&](const Request& request, Response& response) {
        complete(Endpoint::chat, service, settings, request, response);
    });
    server.Post("/v1/completions", [&](const Request& request, Response& response) {
        complete(Endpoint::text, service, settings, request, response);
    });
}

}  // namespace qwenrt::tools
