// What the functions of c.h share: their boundary, and the checks of their arguments.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "core/base/fail.h"
#include "qwenrt/c.h"
#include "qwenrt/model.h"
#include "qwenrt/named_options.h"

struct qwenrt_model {
    qwenrt::Model model;
    qwenrt_model_info info;
};

namespace qwenrt::c_api {

// Inside a handler: keeps the exception at hand for qwenrt_last_error().
qwenrt_status record_failure() noexcept;

template <class T>
T* required(T* pointer, std::string_view name) {
    if (pointer == nullptr) fail(ErrorCode::invalid_argument, "'{}' is NULL", name);
    return pointer;
}

// An empty array may be NULL.
template <class T>
std::span<const T> required(const T* items, std::size_t count, std::string_view name) {
    return {count == 0 ? items : required(items, name), count};
}

// The outermost frame of a function that can fail. Its one output is what `make` returns.
template <class T>
qwenrt_status set_output(T** output, std::string_view name, const auto& make) noexcept {
    try {
        required(output, name);
        *output = make();
        return QWENRT_OK;
    } catch (...) {
        return record_failure();
    }
}

std::vector<NamedOption> copy_options(const qwenrt_option* options);

}  // namespace qwenrt::c_api
