// Bounds on the memory that clients make the process take.
#pragma once

#include <chrono>
#include <cstddef>
#include <string_view>

namespace qwenrt::tools {

// Makes threads cheap in address space, and has large blocks go back to the system. Call it before any thread starts.
void configure_memory();

// Whether a thread's stack would still leave room for the requests in hand, under a limit such as `ulimit -v`.
bool has_room_for_thread();

// Keeps threads and bodies out of the room that a tree of JSON may take, or throws bad_alloc if there is none.
// nlohmann's destructors allocate, so running out while one grows could end the process.
class RoomForJson {
public:
    explicit RoomForJson(std::size_t bytes);
    explicit RoomForJson(std::string_view to_parse);
    RoomForJson(const RoomForJson&) = delete;
    RoomForJson& operator=(const RoomForJson&) = delete;
    ~RoomForJson();

private:
    std::size_t bytes_;
};

// A part of the budget that all large request bodies share.
class BodyShare {
public:
    // Bodies up to this size need none, so large ones never hold them up.
    static constexpr std::size_t free_bytes = std::size_t{128} << 10;

    BodyShare() = default;
    BodyShare(const BodyShare&) = delete;
    BodyShare& operator=(const BodyShare&) = delete;
    ~BodyShare() { give_back(); }

    // Waits for room. False if no other body gives any back for as long as `time_budget`.
    bool take(std::size_t bytes, std::chrono::seconds time_budget);
    void give_back() noexcept;
    [[nodiscard]] std::size_t bytes() const { return bytes_; }

private:
    std::size_t bytes_ = 0;
};

}  // namespace qwenrt::tools
