// The boundary of the functions that read a model's files, which only an Error may cross.
#pragma once

#include <filesystem>
#include <new>
#include <nlohmann/json.hpp>
#include <system_error>

#include "core/fail.h"

namespace qwenrt {

// Other exceptions are a callback's own, and pass through.
template <class Work>
auto with_errors(std::string_view action, const std::filesystem::path& path, Work work) {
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
}

}  // namespace qwenrt
