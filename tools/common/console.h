// The standard streams and the exit status: results go to standard output, all else to standard error.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace qwenrt::tools {

// Ends a tool with status 2.
class UsageError : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

// Ends a tool with status 1, or with 2 if `Exception` is UsageError.
template <class Exception = std::runtime_error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
    throw Exception(fmt::format(message, std::forward<Args>(args)...));
}

// The words after the program's name.
using Words = std::span<const std::string>;

// Runs `tool`, and turns what it throws into a message and an exit status.
int run_tool(std::string_view name, int argc, char** argv, void (*tool)(Words));

// Writes at once, and throws if that fails.
void write_result(std::string_view text);
void write_status(std::string_view text);

template <class... Args>
void print_line(fmt::format_string<Args...> line, Args&&... args) {
    write_result(fmt::format(line, std::forward<Args>(args)...) + '\n');
}

template <class... Args>
void notice(fmt::format_string<Args...> line, Args&&... args) {
    write_status(fmt::format(line, std::forward<Args>(args)...) + '\n');
}

// An environment variable; empty if it is not set.
std::string_view variable(const char* name);

// Whether standard error is a terminal that obeys escape sequences.
bool status_is_terminal();
// `text` for standard error: dimmed on a terminal, unless NO_COLOR is set.
std::string dimmed(std::string_view text);
// Overrules that, before any thread starts.
void choose_color(std::optional<bool> wanted);

// "1.25 GiB"
std::string format_bytes(std::uint64_t bytes);

}  // namespace qwenrt::tools
