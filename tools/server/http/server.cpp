// cpp-httplib's parser and router, over connections of our own.
#include <httplib.h>

#include <cstring>
#include <mutex>
#include <thread>

#include "common/console.h"
#include "server/http.h"
#include "server/http/clients.h"

namespace qwenrt::tools::http {

struct Exchange::Parts {
    const httplib::Request& request;
    httplib::Response& response;
    Connection& connection;
    const httplib::ContentReader* reader = nullptr;
};

namespace {

// cpp-httplib gives a handler no way to its stream.
thread_local Connection* current_connection = nullptr;

void respond(httplib::Response& response, const ApiError& error) {
    response.status = error.status();
    response.set_content(error.body(current_connection->target()), json_type);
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

// A handler in any of cpp-httplib's forms.
auto adapt(Handler handler) {
    return [handler = std::move(handler)](const httplib::Request& request, httplib::Response& response,
                                          const auto&... reader) {
        const Exchange::Parts parts{request, response, *current_connection, &reader...};
        Exchange exchange(parts);
        handler(exchange);
    };
}

}  // namespace

const std::string& Exchange::method() const { return parts_.request.method; }
const std::string& Exchange::path() const { return parts_.request.path; }
std::string Exchange::header(const char* name) const { return parts_.request.get_header_value(name); }
Peer& Exchange::peer() const { return parts_.connection; }
void Exchange::set_status(int status) { parts_.response.status = status; }
void Exchange::respond(const std::string& body, const char* type) { parts_.response.set_content(body, type); }

void Exchange::set_header(const char* name, const std::string& value) {
    parts_.response.headers.erase(name);
    parts_.response.set_header(name, value);
}

std::string Exchange::read_body() {
    std::string body;
    const bool is_whole = (*parts_.reader)([&](const char* data, std::size_t size) {
        body.reserve(parts_.connection.body_share());  // growing by doubling would take up to twice that
        body.append(data, size);
        return true;
    });
    if (!is_whole) throw ApiError(400, "malformed_request", "the request is not valid HTTP: its body is not whole");
    parts_.connection.end_request();
    parts_.connection.hold();
    return body;
}

void Exchange::respond_in_pieces(Producer produce, const char* type) {
    const auto provide = [produce = std::move(produce)](std::size_t /*offset*/, httplib::DataSink& sink) {
        if (!produce([&](std::string_view bytes) { return sink.write(bytes.data(), bytes.size()); })) return false;
        sink.done();
        return true;
    };
    // nginx speaks this version by default. It has no chunks: a stream ends with its connection.
    if (parts_.request.version == "HTTP/1.0") return parts_.response.set_content_provider(type, provide);
    parts_.response.set_chunked_content_provider(type, provide);
}

struct Server::Impl : httplib::Server {
    using httplib::Server::svr_sock_;

    Impl();
    void serve_connection(Connection& connection);
    bool answer(auto& stream);
    void count_response(int status);

    Wake closing;
    std::stop_token draining;
    std::mutex mutex;
    std::map<int, std::uint64_t> responses;  // by status
};

Server::Impl::Impl() {
    svr_sock_ = 0;  // cpp-httplib ends its streams unless it seems to be listening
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
        if (!current_connection->refusal()) count_response(response.status);
        for (const char* untrue : {"Accept-Ranges", "Keep-Alive"}) response.headers.erase(untrue);
        // Some headers repeat the request's, in which cpp-httplib decodes percent signs.
        std::erase_if(response.headers, [](const auto& header) { return has_control_character(header.second); });
        if (!current_connection->is_reusable() || draining.stop_requested()) response.set_header("Connection", "close");
    });
}

// False if the response could not be sent. cpp-httplib 0.18 added the addresses to the call.
bool Server::Impl::answer(auto& stream) {
    bool wants_close = false;  // the connection knows this already
    if constexpr (requires { process_request(stream, false, wants_close, nullptr); }) {
        return process_request(stream, false, wants_close, nullptr);
    } else {
        return process_request(stream, "", 0, "", 0, false, wants_close, nullptr);
    }
}

void Server::Impl::serve_connection(Connection& connection) {
    current_connection = &connection;
    while (connection.await_request(closing) && answer(connection) && connection.is_reusable() &&
           !draining.stop_requested()) {
    }
    if (connection.refusal()) count_response(connection.refusal()->status());
    connection.end();
}

void Server::Impl::count_response(int status) {
    const std::scoped_lock lock(mutex);
    ++responses[status];
}

Server::Server() : impl_(std::make_unique<Impl>()) {}
Server::~Server() = default;

void Server::screen(Handler check) {
    const auto screen = [check = adapt(std::move(check))](const httplib::Request& request,
                                                          httplib::Response& response) {
        // Otherwise the connection ends unless a handler takes the body, which could be written to look like a request.
        if (request.method != "POST" && !has_body(request)) current_connection->end_request();
        check(request, response);
        if (request.method == "POST") check_body(request);
        return Impl::HandlerResponse::Unhandled;
    };
    impl_->set_pre_routing_handler(screen);
}

void Server::on_get(const char* pattern, Handler handler) { impl_->Get(pattern, adapt(std::move(handler))); }
void Server::on_options(const char* pattern, Handler handler) { impl_->Options(pattern, adapt(std::move(handler))); }

void Server::on_post(const char* pattern, Handler handler) {
    impl_->Post(pattern, Impl::HandlerWithContentReader(adapt(std::move(handler))));
}

int Server::bind(const std::string& host, int port) {
    errno = 0;
    const int bound = port == 0 ? impl_->bind_to_any_port(host) : impl_->bind_to_port(host, port) ? port : -1;
    if (bound < 0) {
        const bool is_known = errno == EADDRINUSE || errno == EADDRNOTAVAIL || errno == EACCES;
        fail("cannot listen on {} port {}: {}; change --host or --port", host, port,
             is_known ? std::strerror(errno) : "no such address");
    }
    ::listen(impl_->svr_sock_, SOMAXCONN);  // cpp-httplib's backlog of 5 makes a burst of clients wait for seconds
    return bound;
}

void Server::serve(const std::stop_token& stop, int max_connections, std::chrono::seconds timeout) {
    impl_->draining = stop;
    Clients clients(max_connections, timeout, [this](Connection& connection) { impl_->serve_connection(connection); });
    const std::stop_callback on_stop(stop, [this] { impl_->closing.set(); });
    while (!stop.stop_requested()) {
        if (!impl_->closing.wait_beside(impl_->svr_sock_, POLLIN, clients.drain_turned_away() ? 10 : -1)) continue;
        if (const int socket = accept4(impl_->svr_sock_, nullptr, nullptr, SOCK_CLOEXEC); socket >= 0) {
            clients.add(socket);
        } else {
            std::this_thread::sleep_for(std::chrono::milliseconds(10));  // out of descriptors, until a client leaves
        }
    }
    // cpp-httplib's stop() would also cut the streams short.
    ::close(impl_->svr_sock_);
}

void Server::serve_socket(int socket, std::chrono::seconds timeout) {
    Connection connection(socket, timeout);
    impl_->serve_connection(connection);
}

std::map<int, std::uint64_t> Server::responses_by_status() const {
    const std::scoped_lock lock(impl_->mutex);
    return impl_->responses;
}

}  // namespace qwenrt::tools::http
