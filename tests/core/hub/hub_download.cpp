// hub_download MODEL [BYTES]: calls hub::download(), and prints the path or the error's code.
// With BYTES, a stop is requested once that much of a file has arrived, or once it waits for another download.
// With the variable THROW, the progress callback throws what the library also throws to itself.
#include <cstdlib>
#include <iostream>
#include <string>

#include "qwenrt/hub.h"

namespace {

const char* name_of(qwenrt::ErrorCode code) {
    switch (code) {
        case qwenrt::ErrorCode::invalid_argument:
            return "invalid_argument";
        case qwenrt::ErrorCode::not_found:
            return "not_found";
        case qwenrt::ErrorCode::io:
            return "io";
        case qwenrt::ErrorCode::bad_file:
            return "bad_file";
        case qwenrt::ErrorCode::network:
            return "network";
        case qwenrt::ErrorCode::cancelled:
            return "cancelled";
        default:
            return "unexpected";
    }
}

}  // namespace

int main(int argc, char** argv) {
    if (argc < 2) return 2;
    const bool stops = argc > 2;
    std::stop_source stop;
    const auto on_progress = [&](const qwenrt::Progress& progress) {
        if (std::getenv("THROW") != nullptr) throw std::filesystem::filesystem_error("mine", std::error_code());
        std::cerr << "progress " << progress.item << ' ' << progress.done_bytes << '/' << progress.total_bytes << '\n';
        if (stops && progress.done_bytes >= std::stoull(argv[2])) stop.request_stop();
    };
    const auto on_log = [&](qwenrt::LogLevel, std::string_view line) {
        std::cerr << line << '\n';
        if (stops && line.starts_with("waiting")) stop.request_stop();
    };
    try {
        std::cout << qwenrt::hub::download(argv[1], {on_progress, on_log, stop.get_token()}).string();
        return 0;
    } catch (const qwenrt::Error& error) {
        std::cout << name_of(error.code());
        std::cerr << error.what() << '\n';
        return 1;
    } catch (const std::filesystem::filesystem_error& error) {
        std::cout << "thrown";
        std::cerr << error.what() << '\n';
        return 1;
    }
}
