#include "server/http_server.h"

#include <cstring>
#include <thread>

#include "common/console.h"
#include "server/clients.h"

namespace qwenrt::tools {
namespace {

thread_local Connection* current_connection = nullptr;

void respond(httplib::Response& response, const ApiError& error) {
    response.status = error.status();
    response.set_content(error.body(), "application/json");
    if (error.status() == 401) response.set_header("WWW-Authenticate", "Bearer");
    if (error.status() == 503) response.set_header("Retry-After", "1");
}

void respond_to_exception(const httplib::Request& /*request*/, httplib::Response& response,
                          const std::exception_ptr& thrown) {
    respond(response, ApiError::from(thrown));
}

// Gives cpp-httplib's own refusals a body.
httplib::Server::HandlerResponse explain_status(const httplib::Request& request, httplib::Response& response) {
    if (!response.body.empty()) return httplib::Server::HandlerResponse::Unhandled;
    if (response.status == 404) {
        const char* hint = request.path.starts_with("/v1/") ? "" : "; a client's base URL must end in /v1";
        respond(response,
                {404, "unknown_url", fmt::format("there is no {} {:.200}{}", request.method, request.path, hint)});
    } else {
        respond(response,
                {response.status, "malformed_request", "the request is not valid HTTP, or has a line over 8 KiB"});
    }
    return httplib::Server::HandlerResponse::Handled;
}

bool has_body(const httplib::Request& request) {
    const bool has_length = request.has_header("Content-Length") && request.get_header_value("Content-Length") != "0";
    return has_length || request.has_header("Transfer-Encoding");
}

// Refuses a body that the server would not read.
void check_body(const httplib::Request& request) {
    if (request.has_header("Content-Encoding") && request.get_header_value("Content-Encoding") != "identity") {
        throw ApiError(415, "unsupported_encoding", "Content-Encoding is not supported; send the body uncompressed");
    }
    const std::string length = request.get_header_value("Content-Length");
    if (length.empty() && !request.has_header("Transfer-Encoding")) {
        throw ApiError(411, "length_required", "a POST needs a Content-Length or chunked Transfer-Encoding");
    }
    if (std::strtoull(length.c_str(), nullptr, 10) > max_body_bytes) throw body_too_large();
}

}  // namespace

HttpServer::HttpServer() {
    set_tcp_nodelay(true);
    // The default is SO_REUSEPORT, with which a second server would silently share the port.
    set_socket_options([](socket_t socket) {
        const int on = 1;
        setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    });
    set_default_headers({{"Cache-Control", "no-store"}, {"X-Content-Type-Options", "nosniff"}});
    set_exception_handler(respond_to_exception);
    set_error_handler(HandlerWithResponse(explain_status));
    set_post_routing_handler([this](const httplib::Request& /*request*/, httplib::Response& response) {
        if (!connection().refusal()) count_response(response.status);
        for (const char* untrue : {"Accept-Ranges", "Keep-Alive"}) response.headers.erase(untrue);
        // Some headers repeat the request's, in which cpp-httplib decodes percent signs.
        std::erase_if(response.headers, [](const auto& header) { return has_control_character(header.second); });
        if (!connection().is_reusable() || stop_.stop_requested()) response.set_header("Connection", "close");
    });
}

void HttpServer::screen(Handler check) {
    set_pre_routing_handler([check = std::move(check)](const httplib::Request& request, httplib::Response& response) {
        // Otherwise the connection ends unless a handler takes the body, which could be written to look like a request.
        if (request.method != "POST" && !has_body(request)) connection().end_request();
        check(request, response);
        if (request.method == "POST") check_body(request);
        return HandlerResponse::Unhandled;
    });
}

int HttpServer::bind(const std::string& host, int port) {
    errno = 0;
    const int bound = port == 0 ? bind_to_any_port(host) : bind_to_port(host, port) ? port : -1;
    if (bound < 0) {
        const bool is_known = errno == EADDRINUSE || errno == EADDRNOTAVAIL || errno == EACCES;
        fail("cannot listen on {} port {}: {}; change --host or --port", host, port,
             is_known ? std::strerror(errno) : "no such address");
    }
    ::listen(svr_sock_, SOMAXCONN);  // cpp-httplib's backlog of 5 makes a burst of clients wait for seconds
    return bound;
}

void HttpServer::serve(const std::stop_token& stop, int max_connections, std::chrono::seconds timeout) {
    stop_ = stop;
    Clients clients(max_connections, timeout, [this](Connection& connection) { serve_connection(connection); });
    const std::stop_callback on_stop(stop, [this] { closing_.set(); });
    while (!stop.stop_requested()) {
        if (!closing_.wait_beside(svr_sock_, POLLIN, clients.drain_turned_away() ? 10 : -1)) continue;
        if (const int socket = accept4(svr_sock_, nullptr, nullptr, SOCK_CLOEXEC); socket >= 0) {
            clients.add(socket);
        } else {
            std::this_thread::sleep_for(std::chrono::milliseconds(10));  // out of descriptors, until a client leaves
        }
    }
    // Server::stop() would also cut the streams short.
    ::close(svr_sock_);
}

Connection& HttpServer::connection() { return *current_connection; }

std::string HttpServer::read_body(const httplib::ContentReader& reader) {
    std::string body;
    const bool is_whole = reader([&](const char* data, std::size_t size) {
        body.reserve(connection().body_share());  // growing by doubling would take up to twice that
        body.append(data, size);
        return true;
    });
    if (!is_whole) throw ApiError(400, "malformed_request", "the request is not valid HTTP: its body is not whole");
    connection().end_request();
    connection().hold();
    return body;
}

std::map<int, std::uint64_t> HttpServer::responses_by_status() const {
    const std::scoped_lock lock(mutex_);
    return responses_;
}

// False if the response could not be sent. cpp-httplib 0.18 added the addresses to the call.
bool HttpServer::answer(auto& stream) {
    bool wants_close = false;  // the connection knows this already
    if constexpr (requires { process_request(stream, false, wants_close, nullptr); }) {
        return process_request(stream, false, wants_close, nullptr);
    } else {
        return process_request(stream, "", 0, "", 0, false, wants_close, nullptr);
    }
}

void HttpServer::serve_connection(Connection& connection) {
    current_connection = &connection;
    while (connection.await_request(closing_) && answer(connection) && connection.is_reusable() &&
           !stop_.stop_requested()) {
    }
    if (connection.refusal()) count_response(connection.refusal()->status());
    connection.end();
}

void HttpServer::count_response(int status) {
    const std::scoped_lock lock(mutex_);
    ++responses_[status];
}

}  // namespace qwenrt::tools
