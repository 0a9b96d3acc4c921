#pragma once

#include <fmt/core.h>

#include <utility>

#include "qwenrt/error.h"

namespace qwenrt {

template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> message, Args&&... args) {
    throw Error(code, fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace qwenrt
