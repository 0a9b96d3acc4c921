// What may leave the library: an Error, or what one of the caller's callbacks threw.
#pragma once

#include <exception>
#include <filesystem>
#include <string_view>

#include "qwenrt/error.h"

namespace qwenrt {

// For when memory is too short even for a message. Copying it allocates nothing.
inline const Error no_memory_left(ErrorCode::out_of_memory, "out of memory");

// Carries an exception of the caller's own past the handlers that would take it for one of the library's.
struct CallbackException {
    std::exception_ptr thrown;
};

// Calls `callback`, unless it is empty.
template <class Callback, class... Args>
void call_back(const Callback& callback, const Args&... args) {
    try {
        if (callback) callback(args...);
    } catch (...) {
        throw CallbackException{std::current_exception()};
    }
}

// `options` with callbacks that go through call_back(). The original must outlive the copy.
template <class Options>
Options with_shielded_callbacks(const Options& options) {
    Options shielded = options;
    shielded.on_progress = [&options](const Progress& progress) { call_back(options.on_progress, progress); };
    shielded.on_log = [&options](LogLevel level, std::string_view line) { call_back(options.on_log, level, line); };
    return shielded;
}

// What the library was doing, for a message such as "cannot load model.gguf: out of memory".
struct Action {
    std::string_view verb;  // "load", or with no file, "encode the text"
    const std::filesystem::path* file = nullptr;
    std::string_view memory_remedy;  // what would make it need less
};

// Inside a handler of std::exception: the exception at hand as an Error.
Error current_error(const Action& action) noexcept;

// The outermost frame of a public function. `work` must call the caller's callbacks through call_back().
template <class Work>
auto at_boundary(const Action& action, const Work& work) {
    try {
        return work();
    } catch (const CallbackException& exception) {
        std::rethrow_exception(exception.thrown);
    } catch (const std::exception&) {
        throw current_error(action);
    }
}

}  // namespace qwenrt
