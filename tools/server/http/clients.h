// The open connections. Each has a thread, so none waits for another.
#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "server/http/connection.h"

namespace qwenrt::tools::http {

// Destroying it waits for the conversations to end.
class Clients {
public:
    Clients(int max_connections, std::chrono::seconds timeout, std::function<void(Connection&)> serve_connection)
        : max_connections_(max_connections), timeout_(timeout), serve_connection_(std::move(serve_connection)) {
        turned_away_.reserve(most_turned_away);
    }
    Clients(const Clients&) = delete;
    Clients& operator=(const Clients&) = delete;
    ~Clients();

    // Takes over the socket. Past `max_connections`, it evicts the one that has kept the server waiting longest.
    // A client for which there is no thread or memory gets a 503.
    void add(int socket);
    // Discards what those clients still send, since closing with bytes unread would cost them the response.
    // True while it must be called again soon.
    bool drain_turned_away();

private:
    static constexpr std::size_t most_turned_away = 256;

    struct TurnedAway {
        int socket = -1;
        Connection::Clock::time_point deadline;
    };

    struct Client {
        Client(int socket, std::chrono::seconds timeout) : connection(socket, timeout) {}

        Connection connection;
        bool is_closed = false;
        std::jthread thread;
    };

    bool start(int socket);
    void turn_away(int socket);
    void make_room();
    void attend(Client& client);

    int max_connections_;
    std::chrono::seconds timeout_;
    std::function<void(Connection&)> serve_connection_;
    std::mutex mutex_;                     // for closing a socket that may be about to be evicted
    std::vector<TurnedAway> turned_away_;  // oldest first
    std::list<Client> clients_;
};

}  // namespace qwenrt::tools::http
