#include "server/api_error.h"

#include <mutex>
#include <set>

namespace qwenrt::tools {
namespace {

std::mutex hidden_folder_mutex;
// In this order, a folder comes before one that it lies in.
std::set<std::string, std::greater<>>& hidden_folders() {
    static std::set<std::string, std::greater<>> folders;
    return folders;
}

}  // namespace

void hide_folder_of(const std::filesystem::path& model) {
    const std::filesystem::path named = model.has_filename() ? model : model.parent_path();
    std::string folder = (named.parent_path() / "").string();
    const std::scoped_lock lock(hidden_folder_mutex);
    if (folder.size() > 1) hidden_folders().insert(std::move(folder));  // there is one, and it is not the root
}

std::string public_message(const Error& error) {
    std::string message = error.what();
    const std::scoped_lock lock(hidden_folder_mutex);
    for (const std::string& folder : hidden_folders()) {
        for (std::size_t at = 0; (at = message.find(folder, at)) < message.size(); ++at) {
            if (at == 0 || message[at - 1] == ' ') message.erase(at, folder.size());
        }
    }
    return message;
}

}  // namespace qwenrt::tools
