#pragma once

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <system_error>

namespace qwenrt::tools {

// For poll().
inline int milliseconds_in(std::chrono::steady_clock::duration time) {
    return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(time).count());
}

// A flag that a thread can wait for together with a socket.
class Wake {
public:
    Wake() : descriptor_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
        if (descriptor_ < 0) throw std::system_error(errno, std::generic_category(), "cannot make an eventfd");
    }
    Wake(const Wake&) = delete;
    Wake& operator=(const Wake&) = delete;
    ~Wake() { close(descriptor_); }

    void set() const { eventfd_write(descriptor_, 1); }
    void clear() const {
        eventfd_t count = 0;
        eventfd_read(descriptor_, &count);
    }

    // Waits for the flag, or for one of `events` on the socket. True if the socket has one.
    [[nodiscard]] bool wait_beside(int socket, short events, int milliseconds = -1) const {
        std::array<pollfd, 2> both{{{socket, events}, {descriptor_, POLLIN}}};
        poll(both.data(), both.size(), milliseconds);
        return both[0].revents != 0;
    }

private:
    int descriptor_;
};

}  // namespace qwenrt::tools
