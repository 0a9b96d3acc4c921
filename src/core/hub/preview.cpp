#include "core/hub/preview.h"

#include <algorithm>

#include "core/hub/blob.h"

namespace qwenrt::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t large_bytes = 64 << 20;
// A GGUF model's first file has the vocabulary, 6 MiB of it for Qwen. Other headers only list tensors.
constexpr std::uint64_t first_header_bytes = 16 << 20;
constexpr std::uint64_t other_header_bytes = 1 << 20;

struct ScratchFolder {
    fs::path path;

    ~ScratchFolder() { remove_tree(path); }
};

// The rest of the file is a hole, which takes no room.
void fetch_header(const RemoteFile& file, std::uint64_t bytes, const fs::path& path, Remote& remote) {
    AppendFile start(path);
    remote.fetch(file, start, bytes);
    if (path.extension() == ".safetensors") {
        // GPTQ keeps settings in tensors, and one that was cut in two would mislead.
        std::uint64_t length = 0;
        std::ignore = start.read(0, {reinterpret_cast<char*>(&length), sizeof length});
        fs::resize_file(path, sizeof length + std::min(length, start.size()));
    }
    fs::resize_file(path, file.size);
}

}  // namespace

void offer_preview(std::span<const RemoteFile> files, const std::string& entry, Remote& remote, const Cache& cache,
                   const Caller& caller) {
    const auto is_costly = [&](const RemoteFile& file) {
        return file.size > large_bytes && !fs::exists(cache.blob(file.checksum));
    };
    if (!caller.wants_preview() || std::ranges::none_of(files, is_costly)) return;

    const auto lock = cache.lock("preview", caller);
    const ScratchFolder folder{cache.preview_folder()};
    remove_tree(folder.path);  // what a killed process left
    for (const RemoteFile& file : files) {
        const fs::path path = folder.path / file.name;
        if (is_costly(file)) {
            fetch_header(file, file.name == entry ? first_header_bytes : other_header_bytes, path, remote);
        } else {
            ensure_blob(file, remote, cache, caller);
            fs::create_directories(path.parent_path());
            fs::create_symlink(fs::absolute(cache.blob(file.checksum)), path);
        }
    }
    caller.preview(folder.path / entry);
}

}  // namespace qwenrt::hub
