#include "server/model_stamp.h"

#include <sys/stat.h>

#include "qwenrt/output.h"

namespace qwenrt::tools {

ModelStamp stamp_model(const std::filesystem::path& model) {
    ModelStamp stamp;
    for (const std::filesystem::path& path : model_files(model)) {
        struct stat file {};
        if (stat(path.c_str(), &file) != 0) continue;
        const std::int64_t modified_ns = file.st_mtim.tv_sec * 1'000'000'000 + file.st_mtim.tv_nsec;
        stamp.push_back({path.string(), file.st_ino, file.st_size, modified_ns});
    }
    return stamp;
}

}  // namespace qwenrt::tools
