#include "core/base/platform/cgroup.h"

#include <fmt/core.h>

#include <fstream>
#include <iterator>
#include <string>

namespace qwenrt {

std::vector<std::filesystem::path> cgroup_folders(std::string_view controller, const std::filesystem::path& root) {
    std::vector<std::filesystem::path> folders;
    std::ifstream memberships(root / "proc/self/cgroup");
    // Each line is "ID:CONTROLLER,...:PATH", with no controllers in version 2.
    for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                            std::getline(memberships, controllers, ':') &&
                                            std::getline(memberships, path);) {
        const bool listed = fmt::format(",{},", controllers).find(fmt::format(",{},", controller)) != std::string::npos;
        if (!controllers.empty() && !listed) continue;
        // No slash at the end: libstdc++ corrupts such a path if an allocation fails while a name is joined to it.
        folders.push_back(controllers.empty() ? root / "sys/fs/cgroup" : root / "sys/fs/cgroup" / controllers);
        for (const auto& name : std::filesystem::path(path).relative_path()) folders.push_back(folders.back() / name);
    }
    return folders;
}

std::vector<std::int64_t> leading_numbers(const std::filesystem::path& file) {
    std::ifstream stream(file);
    stream.imbue(std::locale::classic());
    return {std::istream_iterator<std::int64_t>(stream), {}};
}

}  // namespace qwenrt
