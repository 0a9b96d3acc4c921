// The one exception type that the library throws.
#pragma once

#include <stdexcept>
#include <string>

#include "qwenrt/common.h"

namespace qwenrt {

enum class ErrorCode {
    invalid_argument,  ///< An option or input is out of range or malformed.
    not_found,         ///< A file, shard or repository does not exist.
    io,                ///< The system refused a read or a write.
    bad_file,          ///< A file is damaged, cut short, or not what its name says.
    unsupported,       ///< A valid file asks for something that qwenrt does not implement.
    chat_template,     ///< The model's template is missing, or rejected the messages.
    context_full,      ///< The prompt does not fit the context.
    out_of_memory,
    device,     ///< A GPU or instruction set that was asked for cannot be used.
    numerical,  ///< The model produced non-finite logits or vectors.
    network,
    cancelled,
};

/// what() names the file, tensor or option, the offending value, and the remedy.
class QWENRT_API Error : public std::runtime_error {
public:
    Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

    [[nodiscard]] ErrorCode code() const noexcept { return code_; }

private:
    ErrorCode code_;
};

}  // namespace qwenrt
