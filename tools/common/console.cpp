#include "common/console.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <system_error>
#include <vector>

#include "qwenrt/error.h"

namespace qwenrt::tools {
namespace {

std::optional<bool> chosen_color;

// Otherwise an output file would get a closed stream's number, and with it the messages. Writes still fail.
void fill_closed_streams() {
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
    }
}

// A shell leaves its loop or script only if the program dies of the signal.
void die_of_interrupt() {
    std::signal(SIGINT, SIG_DFL);
    std::raise(SIGINT);
}

}  // namespace

int run_tool(std::string_view name, int argc, char** argv, void (*tool)(Words)) {
    fill_closed_streams();
    // A closed pipe, or a limit on file sizes, is a failed write like any other.
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
    try {
        tool(std::vector<std::string>(argv + 1, argv + argc));
        return 0;
    } catch (const UsageError& error) {
        notice("{}: {}\nSee '{} --help'.", name, error.what(), name);
        return 2;
    } catch (const Error& error) {
        notice("{}: {}", name, error.what());
        if (error.code() == ErrorCode::cancelled) die_of_interrupt();
    } catch (const std::bad_alloc&) {
        notice("{}: out of memory", name);
    } catch (const std::exception& error) {
        notice("{}: {}", name, error.what());
    }
    return 1;
}

void write_result(std::string_view text) {
    if (text.empty()) return;
    if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
        throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
    }
}

void write_status(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

std::string_view variable(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

bool status_is_terminal() {
    static const bool terminal = isatty(STDERR_FILENO) != 0 && variable("TERM") != "dumb";
    return terminal;
}

void choose_color(std::optional<bool> wanted) { chosen_color = wanted; }

std::string dimmed(std::string_view text) {
    if (!chosen_color.value_or(status_is_terminal() && variable("NO_COLOR").empty())) return std::string(text);
    return fmt::format("\x1b[2m{}\x1b[0m", text);
}

std::string format_bytes(std::uint64_t bytes) {
    const double kib = static_cast<double>(bytes) / 1024;
    if (kib < 1024) return fmt::format("{:.1f} KiB", kib);
    if (kib < 1024 * 1024) return fmt::format("{:.1f} MiB", kib / 1024);
    return fmt::format("{:.2f} GiB", kib / (1024 * 1024));
}

}  // namespace qwenrt::tools
