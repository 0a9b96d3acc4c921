// What -v prints: the facts that a bug report needs, each on a line of standard error.
#pragma once

#include <chrono>
#include <filesystem>
#include <string_view>

#include "common/json.h"
#include "qwenrt/model.h"

namespace qwenrt::tools {

class Stopwatch {
public:
    [[nodiscard]] double ms() const {
        return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start_).count();
    }

private:
    std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// Prints once, however often it is called.
void report_version();
// The version, and the model's files with their sizes.
void report_files(const std::filesystem::path& model);
// Its kind, plan, template and recommended sampling.
void report_model(const Model& model);
void report_sampling(std::string_view label, const Sampling& sampling);
void report_time(std::string_view phase, double ms);

// All but the seed.
Json sampling_fields(const Sampling& sampling);

}  // namespace qwenrt::tools
