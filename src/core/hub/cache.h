// One repository's part of the standard Hugging Face cache:
//
//   models--ORG--NAME/blobs/CHECKSUM          contents; CHECKSUM.incomplete while they download
//                     snapshots/COMMIT/FILE   links to blobs
//                     refs/main               the newest commit seen
//                     .qwenrt/COMMIT          our addition: the commit's file names, which show what a snapshot lacks
//   .locks/models--ORG--NAME/CHECKSUM.lock
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/hub/caller.h"
#include "core/hub/files.h"
#include "core/hub/selection.h"

namespace qwenrt::hub {

struct CachedModel {
    std::filesystem::path path;
    // Optional files that are not here, where only the hub can tell whether they exist.
    std::vector<std::string> unverified_files;
};

// A link whose blob was deleted does not count.
Listing files_under(const std::filesystem::path& folder, const std::filesystem::path& prefix = {});
bool has_tokenizer(const Listing& files);

class Cache {
public:
    Cache(const std::filesystem::path& root, const std::string& repository);

    // Looks in main's snapshot, then in earlier ones: fetching a second QUANT may have moved main on.
    [[nodiscard]] std::optional<CachedModel> find(const ModelName& name) const;

    [[nodiscard]] std::filesystem::path blob(const std::string& checksum) const { return folder_ / "blobs" / checksum; }
    [[nodiscard]] std::filesystem::path preview_folder() const { return folder_ / ".qwenrt" / "preview"; }
    // Waits for other threads and processes, Python's included.
    [[nodiscard]] std::unique_ptr<AppendFile> lock(const std::string& key, const Caller& caller) const;

    // Links each file to its blob, and points main at the commit.
    void add_snapshot(const std::string& commit, const Listing& listing,
                      const std::map<std::string, std::string>& checksums, const Caller& caller) const;
    [[nodiscard]] std::filesystem::path model_path(const std::string& commit, const Selection& selection) const;

private:
    [[nodiscard]] std::filesystem::path snapshot(const std::string& commit) const {
        return folder_ / "snapshots" / commit;
    }
    [[nodiscard]] std::vector<std::string> commits() const;
    [[nodiscard]] std::optional<Listing> known_listing(const std::string& commit) const;
    [[nodiscard]] std::optional<CachedModel> find_in(const std::string& commit, const ModelName& name) const;
    [[nodiscard]] std::vector<std::string> unverified_files(const std::string& commit, const Listing& present) const;

    std::filesystem::path folder_;
    std::filesystem::path locks_;
};

}  // namespace qwenrt::hub
