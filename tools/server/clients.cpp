#include "server/clients.h"

#include <algorithm>

#include "common/console.h"

namespace qwenrt::tools {

void Clients::add(int socket) {
    const std::scoped_lock lock(mutex_);
    clients_.remove_if([](const Client& client) { return client.is_closed; });
    Client& client = clients_.emplace_back(socket, timeout_);
    make_room();
    try {
        client.thread = std::jthread([this, &client] { attend(client); });
    } catch (const std::system_error&) {
        ::close(socket);
        clients_.pop_back();
    }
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
    } catch (const std::exception& error) {
        notice("warning: a connection failed: {}", error.what());
    }
    const std::scoped_lock lock(mutex_);
    ::close(client.connection.socket());
    client.is_closed = true;
}

}  // namespace qwenrt::tools
