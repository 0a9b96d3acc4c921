// The boundary of the functions that read a model's files.
#pragma once

#include <filesystem>
#include <new>
#include <nlohmann/json.hpp>
#include <system_error>

#include "core/base/boundary.h"
#include "core/base/fail.h"

namespace qwenrt {

// `work` must call the caller's callbacks through with_shielded_callbacks().
template <class Work>
auto with_errors(std::string_view action, const std::filesystem::path& path, Work work) {
    return at_boundary([&] {
        try {
            return work();
        } catch (const std::bad_alloc&) {
            fail(ErrorCode::out_of_memory, "cannot {} {}: out of memory", action, path.string());
        } catch (const std::system_error& error) {
            fail(ErrorCode::io, "cannot {} {}: {}", action, path.string(), error.what());
        } catch (const nlohmann::json::exception& error) {
            fail(ErrorCode::bad_file, "cannot {} {}: one of its JSON files is malformed: {}", action, path.string(),
                 error.what());
        }
    });
}

}  // namespace qwenrt
