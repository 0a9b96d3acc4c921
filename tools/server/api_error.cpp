#include "server/api_error.h"

#include <mutex>

namespace qwenrt::tools {
namespace {

std::mutex hidden_folder_mutex;
std::string& hidden_folder() {
    static std::string folder;
    return folder;
}

}  // namespace

void hide_folder_of(const std::filesystem::path& model) {
    const std::filesystem::path named = model.has_filename() ? model : model.parent_path();
    const std::scoped_lock lock(hidden_folder_mutex);
    hidden_folder() = (named.parent_path() / "").string();
}

std::string public_message(const Error& error) {
    std::string message = error.what();
    const std::scoped_lock lock(hidden_folder_mutex);
    const std::string& folder = hidden_folder();
    if (folder.size() <= 1) return message;  // none, or the root
    for (std::size_t at = 0; (at = message.find(folder, at)) < message.size(); ++at) {
        if (at == 0 || message[at - 1] == ' ') message.erase(at, folder.size());
    }
    return message;
}

}  // namespace qwenrt::tools
