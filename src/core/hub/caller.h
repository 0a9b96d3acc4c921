// What a download tells its caller, and how it obeys a stop request.
#pragma once

#include <chrono>
#include <string_view>
#include <thread>

#include "core/base/boundary.h"
#include "core/base/fail.h"
#include "qwenrt/hub.h"

namespace qwenrt::hub {

class Caller {
public:
    explicit Caller(const DownloadOptions& options) : options_(options) {}

    void log(LogLevel level, std::string_view line) const { call_back(options_.on_log, level, line); }
    void report(const Progress& progress) const { call_back(options_.on_progress, progress); }
    [[nodiscard]] bool wants_preview() const { return options_.on_preview != nullptr; }
    void preview(const std::filesystem::path& model) const { call_back(options_.on_preview, model); }

    void check_stop() const {
        if (options_.stop.stop_requested()) fail(ErrorCode::cancelled, "the download was cancelled");
    }

    void sleep(std::chrono::milliseconds time) const {
        constexpr std::chrono::milliseconds slice{50};
        for (; time.count() > 0; time -= slice) {
            check_stop();
            std::this_thread::sleep_for(slice);
        }
    }

private:
    const DownloadOptions& options_;
};

}  // namespace qwenrt::hub
