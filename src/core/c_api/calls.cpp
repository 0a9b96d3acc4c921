#include "core/c_api/calls.h"

#include <optional>

#include "core/base/boundary.h"

namespace qwenrt::c_api {
namespace {

thread_local std::optional<Error> last_failure;

static_assert(QWENRT_INVALID_ARGUMENT == static_cast<int>(ErrorCode::invalid_argument) + 1 &&
              QWENRT_CANCELLED == static_cast<int>(ErrorCode::cancelled) + 1);

}  // namespace

qwenrt_status record_failure() noexcept {
    try {
        throw;
    } catch (const std::exception&) {
        last_failure = current_error({.verb = "complete the call"});
    } catch (...) {
        last_failure.emplace(ErrorCode::cancelled, "a callback threw an exception");
    }
    return static_cast<qwenrt_status>(static_cast<int>(last_failure->code()) + 1);
}

std::vector<NamedOption> copy_options(const qwenrt_option* options) {
    std::vector<NamedOption> named;
    for (; options != nullptr && options->name != nullptr; ++options) {
        named.emplace_back(options->name, required(options->value, options->name));
    }
    return named;
}

}  // namespace qwenrt::c_api

const char* qwenrt_last_error() {
    using qwenrt::c_api::last_failure;
    return last_failure ? last_failure->what() : "";
}

const char* qwenrt_version() { return qwenrt::version().data(); }  // a literal, so it has its NUL
