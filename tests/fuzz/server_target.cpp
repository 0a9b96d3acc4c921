// One connection to qwen-server, over a pair of sockets.
#include <sys/socket.h>

#include <array>
#include <future>
#include <thread>

#include "fuzz/harness.h"
#include "fuzz/http_promises.h"
#include "fuzz/targets.h"
#include "server/http/request_head.h"
#include "server/routes.h"

namespace qwenrt::fuzz {
namespace {

// The whole server but for its listening socket, with a tiny model whose template takes tools.
class Site {
public:
    Site() {
        std::filesystem::copy("data/tiny-qwen2", folder_.path());
        // A few tokens each way reach all of the code, and keep a run quick.
        folder_.write("chat_template.jinja",
                      "{{ '<tool_call>' ~ tools[0].function.name if tools }}{{ [messages, tools] | tojson | length "
                      "}}{{ messages[-1].content[-3:] }}");
        // Reranking takes the first two tokens, and a prompt of about 200. Fill-in takes the others.
        folder_.write("tokenizer_config.json",
                      R"({"added_tokens_decoder": {"331": {"content": "yes"}, "332": {"content": "no"},
                          "333": {"content": "<|fim_prefix|>"}, "334": {"content": "<|fim_suffix|>"},
                          "335": {"content": "<|fim_middle|>"}, "336": {"content": "<|repo_name|>"},
                          "337": {"content": "<|file_sep|>"}}})");
        settings_.model = {.path = folder_.path(), .options = {.context = 256, .threads = 1, .device = Device::cpu}};
        settings_.defaults.options = {.sampling = {.seed = 1}, .max_tokens = 3};
        tools::add_routes(server_, service_);
        worker_ = std::jthread(
            [this](const std::stop_token& stop) { service_.host.run(stop, [this] { ready_.set_value(); }); });
        ready_.get_future().wait();
    }

    // With no time allowed, the server never waits for more than the client has sent.
    void serve_connection(int socket) { server_.serve_socket(socket, std::chrono::seconds(0)); }

private:
    test::TempFolder folder_;
    tools::ServerSettings settings_{.model_name = "tiny",
                                    .access = {.api_key = std::string(api_key), .origins = {"https://app.example"}}};
    tools::Service service_{settings_};
    tools::http::Server server_;
    std::promise<void> ready_;
    std::jthread worker_;
};

std::string expand_runs(std::string_view input) {
    std::string bytes;
    for (const char byte : input) {
        const bool is_run = byte == '\xFF' && !bytes.empty() && bytes.size() < 2 * tools::http::max_head_bytes;
        bytes.append(is_run ? 4000 : 1, is_run ? bytes.back() : byte);
    }
    return bytes;
}

// The server gets one packet from each read, so the ends of its buffer fall anywhere in a request.
void send_packets(int socket, std::string_view bytes) {
    const std::size_t size = 61 + bytes.size() / 16;
    for (std::size_t at = 0; at < bytes.size(); at += size) {
        const std::string_view packet = bytes.substr(at, size);
        expect(send(socket, packet.data(), packet.size(), MSG_DONTWAIT) > 0, "the requests fit the socket");
    }
}

std::string receive_packets(int socket) {
    static std::array<char, 256 << 10> packet;
    std::string bytes;
    for (ssize_t size = 0; (size = recv(socket, packet.data(), packet.size(), MSG_DONTWAIT)) > 0;) {
        bytes.append(packet.data(), size);
    }
    return bytes;
}

}  // namespace

void server(std::string_view input) {
    static Site site;
    const bool leaves = input.ends_with('\x04');
    const std::string requests = expand_runs(input.substr(0, input.size() - (leaves ? 1 : 0)));

    std::array<int, 2> sockets{};
    expect(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets.data()) == 0, "there is a pair of sockets");
    const auto [client, served] = sockets;
    send_packets(client, requests);
    if (leaves) shutdown(client, SHUT_WR);
    site.serve_connection(served);
    const std::string responses = receive_packets(client);
    for (const int socket : sockets) close(socket);

    expect(leaves || !responses.empty(), "a client that stays gets a response");
    check_responses(requests, responses);
}

}  // namespace qwenrt::fuzz
