#include "server/http/clients.h"

#include <algorithm>

#include "common/console.h"

namespace qwenrt::tools::http {

Clients::~Clients() {
    for (const TurnedAway& client : turned_away_) ::close(client.socket);
}

void Clients::add(int socket) {
    if (!start(socket)) turn_away(socket);
}

bool Clients::drain_turned_away() {
    std::erase_if(turned_away_, [](const TurnedAway& client) {
        // For TCP, MSG_TRUNC discards the bytes.
        const ssize_t count = recv(client.socket, nullptr, max_body_bytes, MSG_DONTWAIT | MSG_TRUNC);
        const bool is_open = count > 0 || (count < 0 && errno == EAGAIN);
        if (is_open && Connection::Clock::now() < client.deadline) return false;
        ::close(client.socket);
        return true;
    });
    return !turned_away_.empty();
}

bool Clients::start(int socket) {
    const std::scoped_lock lock(mutex_);
    clients_.remove_if([](const Client& client) { return client.is_closed; });
    // glibc keeps the stacks of ended threads for new ones, so a few may always try.
    constexpr std::size_t few = 16;
    if (clients_.size() >= few && !has_room_for_thread()) return false;
    try {
        std::list<Client> fresh;
        Client& client = fresh.emplace_back(socket, timeout_);
        client.thread = std::jthread([this, &client] { attend(client); });
        clients_.splice(clients_.end(), fresh);
    } catch (const std::exception&) {
        return false;
    }
    make_room();
    return true;
}

void Clients::turn_away(int socket) {
    send_overloaded(socket);
    shutdown(socket, SHUT_WR);
    if (turned_away_.size() == most_turned_away) {
        ::close(turned_away_.front().socket);
        turned_away_.erase(turned_away_.begin());
    }
    turned_away_.push_back({socket, Connection::Clock::now() + timeout_});
}

void Clients::make_room() {
    const auto stays = [](const Client& one) { return !one.connection.is_evicted(); };
    if (std::ranges::count_if(clients_, stays) <= max_connections_) return;
    Client& idlest =
        *std::ranges::min_element(clients_, {}, [](const Client& one) { return one.connection.idle_since(); });
    idlest.connection.evict();
}

void Clients::attend(Client& client) {
    try {
        serve_connection_(client.connection);
    } catch (const std::bad_alloc&) {
        client.connection.abandon();
        client.connection.end();
    } catch (const std::exception& error) {
        notice("warning: a connection failed: {}", error.what());
    }
    const std::scoped_lock lock(mutex_);
    ::close(client.connection.descriptor());
    client.is_closed = true;
}

}  // namespace qwenrt::tools::http
