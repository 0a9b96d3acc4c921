// One repository on the hub: its listing, and its files' metadata and bytes.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "core/hub/files.h"
#include "core/hub/http.h"
#include "core/hub/selection.h"

namespace qwenrt::hub {

struct RemoteFile {
    std::string name;
    std::string commit;
    std::string checksum;  // SHA-256 of a large file, or git's SHA-1 of a small one
    std::uint64_t size = 0;
};

// Follows redirects and retries. Throws not_found, network or cancelled.
class Remote {
public:
    Remote(const Settings& settings, std::string repository, const Caller& caller);

    Listing list();
    // `revision` is "main" or a commit.
    RemoteFile describe(const std::string& revision, const std::string& name);
    // Appends what `partial` lacks of the file. May stop once it has `enough_bytes`.
    void fetch(const RemoteFile& file, AppendFile& partial, std::uint64_t enough_bytes = UINT64_MAX);

private:
    [[nodiscard]] std::string file_url(const std::string& revision, const std::string& name) const;
    // The token goes to the endpoint's origin alone, and only until that refuses it.
    Response send(Request request);
    // `is_enough` sees each response on the way, and may end the chain at a redirect.
    Response follow(Request request, const std::string& subject,
                    const std::function<bool(const Response&)>& is_enough = {});
    // Repeats `attempt` after an Interruption. A rise in `progress` earns more tries.
    void retry(const std::string& subject, const std::function<void()>& attempt,
               const std::function<std::uint64_t()>& progress = {});
    [[nodiscard]] std::string token_advice() const;
    [[noreturn]] void reject(const Response& response, const std::string& subject) const;
    [[noreturn]] void give_up(const std::string& subject, const std::string& cause) const;

    const Settings& settings_;
    std::string repository_;
    const Caller& caller_;
    HttpClient http_;
    bool is_token_refused_ = false;
};

}  // namespace qwenrt::hub
