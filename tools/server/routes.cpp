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
// Proxies and clients give up on a stream that says nothing.
constexpr std::chrono::seconds longest_silence{3};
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
std::unique_lock<std::mutex> take_turn(std::size_t body_bytes) {
    static std::mutex turn;
    return body_bytes <= BodyShare::free_bytes ? std::unique_lock<std::mutex>() : std::unique_lock(turn);
}

// A request on its way through the engine. A stream outlives its handler.
class Exchange {
public:
    Exchange(Endpoint endpoint, Service& service, const ServerSettings& settings, const Request& http,
             std::string_view body)
        : settings_(settings), body_bytes_(body.size()), generation_(service, HttpServer::connection().socket()) {
        const auto turn = take_turn(body_bytes_);
        const RoomForJson room(body);
        request_ = parse_request(endpoint, body, settings.defaults);
        streams_ = request_->streams;
        const std::string authorization = http.get_header_value("Authorization");
        request_->options.cache_salt->append(bearer_token(authorization).value_or(authorization));
    }

    [[nodiscard]] bool streams() const { return streams_; }

    // A stream waits only so long, and its update may then be empty.
    void await_update() {
        Service::Deadline deadline;
        if (streams_) deadline = Service::Clock::now() + longest_silence;
        if (request_) {
            const std::optional<PromptEncoder> model = generation_.await_model(deadline);
            if (!model) return;
            // The engine will refuse such a prompt after its step, and that is worth a status of its own.
            if (start(*model) >= model->context) deadline.reset();
        }
        update_ = generation_.await_update(deadline);
    }

    std::string whole() { return completion_->whole(*update_.result); }

    // False if the client has left.
    bool stream(httplib::DataSink& sink) {
        const auto send = [&](const std::string& events) { return sink.write(events.data(), events.size()); };
        try {
            for (; send(events()); await_update()) {
                if (update_.result) return true;
            }
            return false;
        } catch (const std::exception&) {
            return send(server_sent_event(ApiError::from(std::current_exception()).body()));
        }
    }

private:
    // Returns the prompt's tokens.
    std::ptrdiff_t start(const PromptEncoder& model) {
        const auto turn = take_turn(body_bytes_);
        std::vector<Token> prompt = encode_prompt(*request_, model);
        const std::ptrdiff_t tokens = std::ssize(prompt);
        completion_.emplace(*request_, settings_.model_name, model.tokenizer);
        generation_.start(std::move(prompt), request_->options, streams_);
        request_.reset();
        HttpServer::connection().release_body();
        return tokens;
    }

    std::string events() {
        const bool has_news = !update_.deltas.empty() || update_.result;
        return has_news ? completion_->events(update_) : ": keep-alive\n\n";
    }

    const ServerSettings& settings_;
    std::size_t body_bytes_;
    Service::Generation generation_;
    std::optional<ApiRequest> request_;  // until it has started
    bool streams_ = false;
    std::optional<Completion> completion_;
    Update update_;
};

void complete(Endpoint endpoint, Service& service, const ServerSettings& settings, const Request& http,
              const httplib::ContentReader& reader, Response& response) {
    const auto exchange = std::make_shared<Exchange>(endpoint, service, settings, http, HttpServer::read_body(reader));
    // The status waits a while for the first text, so that an early failure has its own, and a proxy can try elsewhere.
    exchange->await_update();
    if (!exchange->streams()) return response.set_content(exchange->whole(), json_type);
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
    const Json model = {{"id", name}, {"object", "model"}, {"created", std::time(nullptr)}, {"owned_by", "qwenrt"}};
    server.Get("/v1/models", [model](const Request& /*request*/, Response& response) {
        response.set_content(dump({{"object", "list"}, {"data", Json::array({model})}}), json_type);
    });
    server.Get("/v1/models/(.{1,255})", [model, name](const Request& request, Response& response) {
        if (request.matches[1] != name)
            throw ApiError(404, "model_not_found", "the only model here is " + name, "model");
        response.set_content(dump(model), json_type);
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
    server.Post("/v1/chat/completions",
                [&](const Request& request, Response& response, const httplib::ContentReader& reader) {
                    complete(Endpoint::chat, service, settings, request, reader, response);
                });
    server.Post("/v1/completions",
                [&](const Request& request, Response& response, const httplib::ContentReader& reader) {
                    complete(Endpoint::text, service, settings, request, reader, response);
                });
}

}  // namespace qwenrt::tools
