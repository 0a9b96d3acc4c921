// cpp-httplib's parser and router, over connections of our own.
#pragma once

#include <httplib.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <stop_token>
#include <string>

#include "server/connection.h"
#include "server/wake.h"

namespace qwenrt::tools {

// Handlers may throw ApiError or Error.
class HttpServer : public httplib::Server {
public:
    HttpServer();

    // `check` sees every request before its body is read.
    void screen(Handler check);
    // Returns the port, which is a free one for 0.
    int bind(const std::string& host, int port);
    // After a stop request it takes no new connection, and returns once the requests in hand are answered.
    void serve(const std::stop_token& stop, int max_connections, std::chrono::seconds timeout);
    // Answers one client's requests on this thread, until there are no more.
    void serve_connection(Connection& connection);

    // The connection of the request that this thread is handling.
    static Connection& connection();
    // Reads that request's body, which counts against the bodies' budget until the connection releases it.
    static std::string read_body(const httplib::ContentReader& reader);
    [[nodiscard]] std::map<int, std::uint64_t> responses_by_status() const;

private:
    bool answer(auto& stream);
    void count_response(int status);

    Wake closing_;
    std::stop_token stop_;
    mutable std::mutex mutex_;
    std::map<int, std::uint64_t> responses_;
};

}  // namespace qwenrt::tools
