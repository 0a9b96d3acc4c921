// The environment variables that the Hugging Face tools share.
#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <string_view>

namespace qwenrt::hub {

inline constexpr std::string_view public_endpoint = "https://huggingface.co";

struct AccessToken {
    std::string value;     // empty if there is none that the endpoint may have
    std::string source;    // the variable or the file
    std::string withheld;  // why the endpoint does not get HF_TOKEN, if it is set
};

std::filesystem::path cache_folder();

struct Settings {
    std::string endpoint;  // no trailing slash
    AccessToken token;
    std::filesystem::path cache;
    std::string ca_bundle;  // empty for the system's
    bool offline = false;
    std::chrono::seconds stall_limit{10};

    static Settings from_environment();
};

}  // namespace qwenrt::hub
