#pragma once

#include <fmt/core.h>

#include <exception>
#include <filesystem>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "common/parameters.h"
#include "qwenrt/error.h"

namespace qwenrt::tools {

// The library's messages name a model by its path. Clients get them without the folder that holds it.
void hide_folder_of(const std::filesystem::path& model);
std::string public_message(const Error& error);

// Ends a request with an HTTP status, and a body in the shape of the API that it called.
class ApiError : public std::runtime_error {
public:
    ApiError(int status, std::string code, const std::string& message, std::string parameter = "")
        : std::runtime_error(message), status_(status), code_(std::move(code)), parameter_(std::move(parameter)) {}

    static ApiError from(const Error& error) {
        switch (error.code()) {
            case ErrorCode::context_full:
                return {400, "context_length_exceeded", public_message(error)};
            case ErrorCode::invalid_argument:
            case ErrorCode::chat_template:
                return {400, "invalid_value", public_message(error)};
            case ErrorCode::out_of_memory:
                return {503, "out_of_memory", public_message(error)};
            default:
                return {500, "model_error", public_message(error)};
        }
    }

    // For a library call that had only this parameter's value to go on.
    static ApiError blaming(const std::string& parameter, const Error& error, const char* other_suspects = "") {
        const bool is_invalid = error.code() == ErrorCode::invalid_argument;
        if (!is_invalid && error.code() != ErrorCode::unsupported) return from(error);
        return {400, is_invalid ? "invalid_value" : "unsupported_parameter",
                fmt::format("'{}'{} cannot be used: {}", parameter, other_suspects, public_message(error)), parameter};
    }

    static ApiError from(const std::exception_ptr& thrown) {
        try {
            std::rethrow_exception(thrown);
        } catch (const ApiError& error) {
            return error;
        } catch (const ParameterError& error) {
            return {400, error.code, error.what(), error.path};
        } catch (const Error& error) {
            return from(error);
        } catch (const std::bad_alloc&) {
            return out_of_memory();
        } catch (const std::system_error& error) {
            return {503, "overloaded", error.what()};
        } catch (const std::exception& error) {
            return {500, "internal_error", error.what()};
        }
    }

    static ApiError out_of_memory() { return {503, "out_of_memory", "the server is out of memory; try again later"}; }

    [[nodiscard]] int status() const { return status_; }
    [[nodiscard]] std::string body(std::string_view path = "") const {
        if (path.starts_with("/v1/messages")) return dump({{"type", "error"}, {"error", anthropic_fields()}});
        return dump({{"error", openai_fields()}});
    }

    [[nodiscard]] Json openai_fields() const {
        return {{"message", what()},
                {"type", status_ < 500 ? "invalid_request_error" : "server_error"},
                {"param", parameter_.empty() ? Json() : Json(parameter_)},
                {"code", code_}};
    }

    [[nodiscard]] Json anthropic_fields() const {
        // Claude Code shortens its conversation when it reads these words.
        std::string message = code_ == "context_length_exceeded" ? "prompt is too long: " : "";
        return {{"type", anthropic_type()}, {"message", message.append(what())}};
    }

private:
    [[nodiscard]] const char* anthropic_type() const {
        switch (status_) {
            case 401:
                return "authentication_error";
            case 403:
                return "permission_error";
            case 404:
                return "not_found_error";
            case 413:
                return "request_too_large";
            case 503:
                return "overloaded_error";
            default:
                return status_ < 500 ? "invalid_request_error" : "api_error";
        }
    }

    int status_;
    std::string code_;
    std::string parameter_;
};

}  // namespace qwenrt::tools
