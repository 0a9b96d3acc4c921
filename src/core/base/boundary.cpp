#include "core/base/boundary.h"

#include <fmt/core.h>

#include <new>
#include <nlohmann/json.hpp>

namespace qwenrt {

Error current_error(const Action& action) noexcept try {
    const auto failure = [&](ErrorCode code, std::string_view cause) {
        const std::string file = action.file != nullptr ? ' ' + action.file->string() : "";
        return Error(code, fmt::format("cannot {}{}: {}", action.verb, file, cause));
    };
    try {
        throw;
    } catch (const Error& error) {
        return error;
    } catch (const std::bad_alloc&) {
        const std::string_view remedy = action.memory_remedy;
        return failure(ErrorCode::out_of_memory, fmt::format("out of memory{}{}", remedy.empty() ? "" : "; ", remedy));
    } catch (const nlohmann::json::exception& error) {
        return failure(ErrorCode::bad_file, fmt::format("malformed JSON: {}", error.what()));
    } catch (const std::exception& error) {
        return failure(ErrorCode::io, error.what());
    }
} catch (const std::bad_alloc&) {
    return no_memory_left;
}

}  // namespace qwenrt
