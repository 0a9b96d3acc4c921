#include "core/model/loading/readings.h"

#include <cmath>
#include <span>

#include "core/base/fail.h"

namespace qwenrt {
namespace {

// Backends round activations to 8 bits in different ways, which moves a row by about 1%. A fault moves it by far more.
constexpr double tolerance = 0.06;

double relative_error(std::span<const float> actual, std::span<const float> expected) {
    double error = 0;
    double size = 0;
    for (std::size_t i = 0; i < expected.size(); ++i) {
        error += std::pow(double{actual[i]} - expected[i], 2);
        size += std::pow(double{expected[i]}, 2);
    }
    return std::sqrt(error / size);
}

void compare(const Reading& actual, const Reading& expected) {
    const std::size_t columns = expected.values.size() / expected.rows;
    for (std::size_t first = 0; first < expected.values.size(); first += columns) {
        const double error = relative_error(std::span(actual.values).subspan(first, columns),
                                            std::span(expected.values).subspan(first, columns));
        if (error <= tolerance) continue;
        fail(ErrorCode::device,
             "it failed the start-up check, where its {} differed from the CPU's by {:.0f}%; update the driver, and "
             "report this if it persists",
             expected.operation, 100 * error);
    }
}

}  // namespace

void compare_all(const std::vector<Reading>& actual, const std::vector<Reading>& expected) {
    for (std::size_t i = 0; i < expected.size(); ++i) compare(actual[i], expected[i]);
}

}  // namespace qwenrt
