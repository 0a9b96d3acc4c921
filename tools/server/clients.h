// The open connections. Each has a thread, so none waits for another.
#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <mutex>
#include <thread>
#include <utility>

#include "server/connection.h"

namespace qwenrt::tools {

// Destroying it waits for the conversations to end.
class Clients {
public:
    Clients(int max_connections, std::chrono::seconds timeout, std::function<void(Connection&)> serve_connection)
        : max_connections_(max_connections), timeout_(timeout), serve_connection_(std::move(serve_connection)) {}

    // Takes over the socket. Past `max_connections`, it evicts the one that has kept the server waiting longest.
    void add(int socket);

private:
    struct Client {
        Client(int socket, std::chrono::seconds timeout) : connection(socket, timeout) {}

        Connection connection;
        bool is_closed = false;
        std::jthread thread;
    };

    void make_room();
    void attend(Client& client);

    int max_connections_;
    std::chrono::seconds timeout_;
    std::function<void(Connection&)> serve_connection_;
    std::mutex mutex_;  // for closing a socket that may be about to be evicted
    std::list<Client> clients_;
};

}  // namespace qwenrt::tools
