// One client's socket, with limits on the time and the bytes that a request may take.
#pragma once

#include <httplib.h>

#include <array>
#include <atomic>
#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "server/api_error.h"
#include "server/http.h"
#include "server/http/request_head.h"
#include "server/memory.h"

namespace qwenrt::tools::http {

inline constexpr std::size_t max_body_bytes = std::size_t{8} << 20;

ApiError body_too_large();
// Sends a 503, with no allocation and no wait.
void send_overloaded(int socket) noexcept;

// cpp-httplib's own stream times each read alone, so a trickle would never end, and it takes lines of any length.
// Here waiting uses up a client's time budget, and the bytes that it moves earn some back.
class Connection final : public httplib::Stream, public Peer {
public:
    using Clock = std::chrono::steady_clock;

    // The caller closes the socket.
    Connection(int socket, std::chrono::seconds timeout) : socket_(socket), timeout_(timeout) {}

    // Reads a request's head. False if the client sends no valid one in time, or begins none before `closing` is set.
    bool await_request(const Wake& closing);
    // The request has been read to its end, so whatever follows is another one.
    void end_request() { is_reusable_ = !head_.is_last(); }
    // Protects the connection from eviction until the next request.
    void hold() { idle_since_ = Clock::time_point::max(); }
    // The bytes that the request's body has in the budget of large ones.
    [[nodiscard]] std::size_t body_share() const { return body_share_.bytes(); }
    // The request's path and query. Empty until its first line has been read.
    [[nodiscard]] std::string_view target() const { return head_.target(); }
    void release_body() override { body_share_.give_back(); }
    bool leaves_before(const Wake& wake, int milliseconds) override {
        return wake.wait_beside(socket_, POLLRDHUP, milliseconds);
    }
    // For a request that the server lacked the means to answer. It gets a 503, unless its response has begun.
    void abandon() noexcept;
    // Sends the refusal of a request that broke a limit, if any, and lets the client finish.
    void end();

    // These three are for any thread.
    void evict();
    [[nodiscard]] bool is_evicted() const { return evicted_; }
    [[nodiscard]] Clock::time_point idle_since() const { return idle_since_; }

    [[nodiscard]] int descriptor() const { return socket_; }
    [[nodiscard]] bool is_reusable() const { return is_reusable_; }
    [[nodiscard]] const std::optional<ApiError>& refusal() const { return refusal_; }

    ssize_t read(char* data, std::size_t size) override;
    ssize_t write(const char* data, std::size_t size) override;
    // cpp-httplib asks only to refuse a socket too high for select(), which nothing here calls.
    [[nodiscard]] socket_t socket() const override { return INVALID_SOCKET; }
    // Reads and writes do their own waiting, and no handler looks at an address.
    [[nodiscard]] bool is_readable() const override { return true; }
    void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
    void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
    // Some versions of cpp-httplib ask for these too.
    [[nodiscard]] bool is_writable() const { return true; }  // NOLINT(modernize-use-override)
    [[nodiscard]] bool wait_readable() const { return true; }
    [[nodiscard]] bool wait_writable() const { return true; }
    [[nodiscard]] time_t duration() const { return 0; }

private:
    bool read_head();
    void reserve_body();
    bool wait_for(short event);
    void earn_time_budget(ssize_t bytes);
    bool receive();
    ssize_t send_some(std::string_view bytes);
    [[nodiscard]] ApiError too_slow() const;

    int socket_;
    std::chrono::seconds timeout_;
    Clock::duration time_budget_{};
    std::array<char, 16384> buffer_;
    std::string_view unread_;  // of `buffer_`
    RequestHead head_;
    std::string_view unread_head_;
    std::size_t body_bytes_ = 0;
    BodyShare body_share_;
    bool has_responded_ = false;
    bool is_reusable_ = false;
    std::optional<ApiError> refusal_;
    std::atomic<Clock::time_point> idle_since_ = Clock::now();
    std::atomic<bool> evicted_ = false;
};

}  // namespace qwenrt::tools::http
