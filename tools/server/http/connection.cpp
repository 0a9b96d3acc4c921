#include "server/http/connection.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/console.h"

namespace qwenrt::tools::http {
namespace {

constexpr std::chrono::microseconds time_budget_per_byte{100};  // so 10 kB/s is fast enough

ssize_t move_bytes(std::string_view& from, char* to, std::size_t most) {
    const std::size_t count = from.copy(to, most);
    from.remove_prefix(count);
    return static_cast<ssize_t>(count);
}

// Allocates nothing, unless the whole is over 500 bytes.
fmt::memory_buffer refusal_response(int status, std::string_view body) {
    fmt::memory_buffer response;
    fmt::format_to(fmt::appender(response),
                   "HTTP/1.1 {} Refused\r\nConnection: close\r\n{}Content-Type: {}\r\nContent-Length: {}\r\n\r\n{}",
                   status, status == 503 ? "Retry-After: 1\r\n" : "", json_type, body.size(), body);
    return response;
}

}  // namespace

ApiError body_too_large() {
    return {413, "body_too_large", fmt::format("the request body exceeds the limit of {} MiB", max_body_bytes >> 20)};
}

void send_overloaded(int socket) noexcept {
    constexpr std::string_view body =
        R"({"error":{"message":"the server is out of memory or threads; try again later",)"
        R"("type":"server_error","param":null,"code":"overloaded"}})";
    const fmt::memory_buffer response = refusal_response(503, body);
    send(socket, response.data(), response.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool Connection::await_request(const Wake& closing) {
    release_body();
    has_responded_ = false;
    const bool is_first = !is_reusable_;
    const Clock::time_point start = Clock::now();
    if (!is_first) idle_since_ = start;
    time_budget_ = timeout_;
    if (unread_.empty() && !closing.wait_beside(socket_, POLLIN, milliseconds_in(timeout_))) {
        if (is_first && Clock::now() - start >= timeout_) refusal_ = too_slow();
        return false;
    }
    // Between two requests, either side may simply close.
    if (!is_first && evicted_) return false;
    is_reusable_ = false;
    body_bytes_ = 0;
    return read_head();
}

void Connection::abandon() noexcept {
    if (!has_responded_) send_overloaded(socket_);
    refusal_.reset();
    is_reusable_ = false;
}

void Connection::end() {
    release_body();
    if (refusal_) {
        const fmt::memory_buffer response = refusal_response(refusal_->status(), refusal_->body(target()));
        time_budget_ = timeout_;
        send_some({response.data(), response.size()});
    }
    if (is_reusable_) return;
    // Closing with bytes unread resets the connection, and a client that is still sending would lose the response.
    shutdown(socket_, SHUT_WR);
    idle_since_ = Clock::now();
    const Clock::time_point deadline = Clock::now() + std::min(timeout_, std::chrono::seconds(2));
    do {
        time_budget_ = deadline - Clock::now();
    } while (!evicted_ && wait_for(POLLIN) && recv(socket_, buffer_.data(), buffer_.size(), 0) > 0);
}

void Connection::evict() {
    evicted_ = true;
    hold();
    shutdown(socket_, SHUT_RD);
}

ssize_t Connection::read(char* data, std::size_t size) {
    if (!unread_head_.empty()) return move_bytes(unread_head_, data, size);
    if (body_bytes_ == max_body_bytes) refusal_ = body_too_large();
    if (!refusal_ && body_bytes_ > BodyShare::free_bytes && body_share() == 0) reserve_body();
    if (refusal_ || (unread_.empty() && !receive())) return -1;
    const ssize_t count = move_bytes(unread_, data, std::min(size, max_body_bytes - body_bytes_));
    body_bytes_ += count;
    return count;
}

// cpp-httplib would answer a failed read with a bare 400. The refusal that end() sends says why it failed.
ssize_t Connection::write(const char* data, std::size_t size) {
    if (refusal_) return -1;
    const std::string_view bytes(data, size);
    if (!bytes.starts_with("HTTP/1.1 100 ")) has_responded_ = true;
    return send_some(bytes);
}

bool Connection::read_head() {
    head_ = {};
    try {
        while (!head_.is_whole() && (!unread_.empty() || receive())) head_.take(unread_);
    } catch (const ApiError& error) {
        refusal_ = error;
    }
    unread_head_ = head_.text();
    return head_.is_whole();
}

// It outlasts a client that holds a share and has stopped sending.
void Connection::reserve_body() {
    if (body_share_.take(std::min(head_.body_bytes().value_or(max_body_bytes), max_body_bytes), 2 * timeout_)) return;
    refusal_.emplace(503, "too_many_bodies", "the server is reading too many large requests; try again later");
}

bool Connection::wait_for(short event) {
    if (time_budget_ <= Clock::duration::zero()) return false;
    const Clock::time_point start = Clock::now();
    pollfd entry{socket_, static_cast<short>(event | POLLRDHUP)};  // which eviction raises too
    const bool is_ready = poll(&entry, 1, milliseconds_in(time_budget_)) > 0 && (entry.revents & event) != 0;
    if (!is_ready) time_budget_ = {};
    time_budget_ -= Clock::now() - start;
    return is_ready;
}

void Connection::earn_time_budget(ssize_t bytes) {
    if (bytes > 0) time_budget_ = std::min<Clock::duration>(time_budget_ + bytes * time_budget_per_byte, timeout_);
}

bool Connection::receive() {
    ssize_t count = 0;
    while ((count = recv(socket_, buffer_.data(), buffer_.size(), MSG_DONTWAIT)) < 0 && errno == EAGAIN && !refusal_) {
        if (!wait_for(POLLIN)) refusal_ = too_slow();
    }
    if (evicted_) refusal_.emplace(503, "too_many_connections", "the server has too many connections; try again");
    if (refusal_ || count <= 0) return false;
    earn_time_budget(count);
    unread_ = {buffer_.data(), static_cast<std::size_t>(count)};
    return true;
}

ssize_t Connection::send_some(std::string_view bytes) {
    ssize_t count = 0;
    do {
        count = send(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    } while (count < 0 && errno == EAGAIN && wait_for(POLLOUT));
    earn_time_budget(count);
    return count;
}

ApiError Connection::too_slow() const {
    return {408, "request_timeout",
            fmt::format("the request did not arrive within {} s (--timeout)", timeout_.count())};
}

}  // namespace qwenrt::tools::http
