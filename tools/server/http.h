// HTTP, as routes see it. Only the folder of this name knows which library parses it.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "server/wake.h"

namespace qwenrt::tools::http {

inline constexpr const char* json_type = "application/json";

// The other end of a connection, until its response is complete.
class Peer {
public:
    // Waits for `wake`, or that long; -1 is no limit. True, at once, if the client has left.
    virtual bool leaves_before(const Wake& wake, int milliseconds) = 0;
    // The request's body is no longer in memory, so another may take its place.
    virtual void release_body() = 0;

protected:
    ~Peer() = default;
};

// Both return false if the client has left.
using Send = std::function<bool(std::string_view bytes)>;
using Producer = std::function<bool(const Send&)>;

// A request and its response, during a handler.
class Exchange {
public:
    struct Parts;
    explicit Exchange(const Parts& parts) : parts_(parts) {}

    [[nodiscard]] const std::string& method() const;
    [[nodiscard]] const std::string& path() const;
    // Empty if absent. The name must be among `heeded_headers`.
    [[nodiscard]] std::string header(const char* name) const;
    [[nodiscard]] Peer& peer() const;
    // Once, for a POST. The body counts against the bodies' budget until the peer releases it.
    std::string read_body();

    // It replaces a default one, and stays even if the handler throws.
    void set_header(const char* name, const std::string& value);
    void set_status(int status);
    void respond(const std::string& body, const char* type = json_type);
    // `produce` runs after the handler, on its thread.
    void respond_in_pieces(Producer produce, const char* type);

private:
    const Parts& parts_;
};

// May throw what ApiError::from() takes.
using Handler = std::function<void(Exchange&)>;

class Server {
public:
    Server();
    ~Server();

    // `check` sees every request before its body is read.
    void screen(Handler check);
    // A pattern is a regular expression for the whole path.
    void on_get(const char* pattern, Handler handler);
    void on_options(const char* pattern, Handler handler);
    void on_post(const char* pattern, Handler handler);

    // Returns the port, which is a free one for 0.
    int bind(const std::string& host, int port);
    // After a stop request it takes no new connection, and returns once the requests in hand are answered.
    void serve(const std::stop_token& stop, int max_connections, std::chrono::seconds timeout);
    // Answers one client on this thread, until it has no more requests. The caller closes the socket.
    void serve_socket(int socket, std::chrono::seconds timeout);

    [[nodiscard]] std::map<int, std::uint64_t> responses_by_status() const;

private:
    struct Impl;
    std::unique_ptr<Impl> impl_;
};

}  // namespace qwenrt::tools::http
