// Checks on the names that become paths and URLs.
#pragma once

#include <string>
#include <string_view>

namespace qwenrt::hub {

struct ModelName {
    std::string repository;  // ORG/NAME
    std::string quant;       // may be empty

    static ModelName parse(std::string_view text);
};

// Whether `name` is relative, and stays inside the folder that it is joined to.
bool is_inner_path(std::string_view name);

bool is_sha1(std::string_view text);
bool is_sha256(std::string_view text);

// Percent-encodes all but the slashes.
std::string url_path(std::string_view name);

}  // namespace qwenrt::hub
