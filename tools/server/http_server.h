// cpp-httplib's parser and router, over connections of our own.
#pragma once

#include <httplib.h>

#include <chrono>
#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>

#include "server/connection.h"
#include "server/wake.h"

namespace qwenrt::tools {

// Each connection has a thread, so none waits for another. Past `max_connections`, a new one evicts the one that has
// kept the server waiting longest. Handlers may throw ApiError or Error.
class HttpServer : public httplib::Server {
public:
    HttpServer(int max_connections, std::chrono::seconds timeout);

    // `check` sees every request before its body is read.
    void screen(Handler check);
    // Returns the port, which is a free one for 0.
    int bind(const std::string& host, int port);
    // After a stop request it takes no new connection, and returns once the requests in hand are answered.
    void serve(const std::stop_token& stop);

    // The connection of the request that this thread is handling.
    static Connection& connection();
    [[nodiscard]] std::map<int, std::uint64_t> responses_by_status() const;

private:
    struct Client {
        Client(int socket, std::chrono::seconds timeout) : connection(socket, timeout) {}

        Connection connection;
        bool is_closed = false;
        std::jthread thread;
    };

    void add_client(int socket);
    void make_room();
    void converse(Client& client);
    bool answer(auto& stream);
    void count_response(int status);

    int max_connections_;
    std::chrono::seconds timeout_;
    Wake closing_;
    std::stop_token stop_;
    mutable std::mutex mutex_;  // for the counts, and for closing a socket that may be about to be evicted
    std::map<int, std::uint64_t> responses_;
    std::list<Client> clients_;
};

}  // namespace qwenrt::tools
