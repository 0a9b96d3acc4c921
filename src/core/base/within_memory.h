#pragma once

#include <new>
#include <string_view>

#include "core/base/boundary.h"
#include "core/base/fail.h"

namespace qwenrt {

// For the library's boundary, which only an Error may cross.
template <class Work>
auto within_memory(std::string_view action, const Work& work) {
    return at_boundary([&] {
        try {
            return work();
        } catch (const std::bad_alloc&) {
            fail(ErrorCode::out_of_memory, "there is too little memory to {}", action);
        }
    });
}

}  // namespace qwenrt
