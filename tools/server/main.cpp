// qwen-server: OpenAI's API and a chat page.
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <span>
#include <thread>

#include "common/console.h"
#include "server/memory.h"
#include "server/routes.h"
#include "server/settings.h"

namespace qwenrt::tools {
namespace {

constexpr int spare_connections = 128;  // beyond one for each request that may run or wait

// Call it before any thread starts: they inherit the mask, so only sigwait() sees these signals.
sigset_t block_stop_signals() {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    return signals;
}

// The first signal lets the requests in hand finish. The second ends them.
void obey_signals(const std::stop_token& closing, sigset_t signals, std::stop_source listening,
                  std::stop_source working) {
    const std::stop_callback wake_up(closing, [] { kill(getpid(), SIGTERM); });
    int number = 0;
    sigwait(&signals, &number);
    if (closing.stop_requested()) return;
    listening.request_stop();
    notice("finishing the requests in hand; a second signal ends them");
    sigwait(&signals, &number);
    working.request_stop();
}

// Any user of the machine can read a process's command line.
void blank_api_key(std::span<char*> words) {
    constexpr std::string_view with_value = "--api-key=";
    bool is_key = false;
    for (char* word : words) {
        const std::string_view text = word;
        const std::size_t kept = is_key ? 0 : text.starts_with(with_value) ? with_value.size() : text.size();
        is_key = text == "--api-key";
        std::fill(word + kept, word + text.size(), '*');
    }
}

// A request takes two descriptors, and the usual soft limit is 1,024.
void raise_descriptor_limit() {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

void run(Words words) {
    const std::optional<ServerSettings> settings = parse_server_settings(words);
    if (!settings) return;
    configure_memory();
    raise_descriptor_limit();
    const sigset_t signals = block_stop_signals();
    Service service{*settings};
    http::Server server;
    add_routes(server, service);
    const int port = server.bind(settings->host, settings->port);

    std::stop_source working;
    std::jthread listener([&](const std::stop_token& stop) {
        server.serve(stop, settings->max_requests() + spare_connections, settings->timeout);
        working.request_stop();
    });
    const std::jthread watcher(obey_signals, signals, listener.get_stop_source(), working);
    service.host.run(working.get_token(), [&] {
        const bool is_ipv6 = settings->host.find(':') != std::string::npos;
        notice("listening on http://{}:{}", is_ipv6 ? "[" + settings->host + "]" : settings->host, port);
    });
}

}  // namespace
}  // namespace qwenrt::tools

int main(int argc, char** argv) {
    static std::span<char*> command_line;
    command_line = {argv, argv + argc};
    return qwenrt::tools::run_tool("qwen-server", argc, argv, [](qwenrt::tools::Words copy) {
        qwenrt::tools::blank_api_key(command_line);
        qwenrt::tools::run(copy);
    });
}
