#include <algorithm>

#include "core/hub/blob.h"
#include "core/hub/documents.h"
#include "core/hub/preview.h"
#include "qwenrt/hub.h"

namespace qwenrt::hub {
namespace {

namespace fs = std::filesystem;

fs::path fetch_model(const ModelName& name, const Settings& settings, const Cache& cache, const Caller& caller) {
    if (settings.offline) {
        fail(ErrorCode::network, "{}{}{} is not in {} in full, and HF_HUB_OFFLINE forbids a download; unset it",
             name.repository, name.quant.empty() ? "" : ":", name.quant, settings.cache.string());
    }
    Remote remote(settings, name.repository, caller);
    const Listing listing = remote.list();
    const Selection selection = select_files(name, listing);
    if (!selection.substitute.empty()) {
        caller.log(LogLevel::warning,
                   fmt::format("{0} has no {1} file; taking the nearest, {2}. For another, write {0}:QUANT",
                               name.repository, default_quant, selection.substitute));
    }
    for (const std::string& rival : selection.rivals) {
        caller.log(LogLevel::warning,
                   fmt::format("taking {0}; for {1}, write {2}:{1}", selection.entry, rival, name.repository));
    }

    // The first answer fixes the commit, so that an upload meanwhile cannot mix two versions.
    std::string revision = "main";
    std::vector<RemoteFile> files;  // All are looked up first: a missing shard should not cost a download.
    const auto look_up = [&](const auto& names) {
        for (const std::string& file : names) {
            files.push_back(remote.describe(revision, file));
            revision = files.front().commit;
        }
    };
    look_up(selection.files);
    if (selection.has_index) {
        const RemoteFile& index = *std::ranges::find(files, shard_index, &RemoteFile::name);
        ensure_blob(index, remote, cache, caller);
        Listing shards = read_shard_names(cache.blob(index.checksum));
        for (const std::string& file : selection.files) shards.erase(file);
        look_up(shards);
    }
    offer_preview(files, selection.entry, remote, cache, caller);

    std::map<std::string, std::string> checksums;
    for (const RemoteFile& file : files) {
        ensure_blob(file, remote, cache, caller);
        checksums[file.name] = file.checksum;
    }
    cache.add_snapshot(revision, listing, checksums, caller);
    return cache.model_path(revision, selection);
}

fs::path find_or_fetch(const ModelName& name, const Caller& caller) {
    const Settings settings = Settings::from_environment();
    const Cache cache(settings.cache, name.repository);
    const std::optional<CachedModel> cached = cache.find(name);
    if (cached && cached->unverified_files.empty()) return cached->path;
    try {
        return fetch_model(name, settings, cache, caller);
    } catch (const Error& error) {
        if (!cached || error.code() != ErrorCode::network) throw;
    }
    for (const std::string& file : cached->unverified_files) {
        caller.log(LogLevel::warning, fmt::format("using {}: the hub cannot be asked whether {} also has {}",
                                                  cached->path.string(), name.repository, file));
    }
    return cached->path;
}

}  // namespace

fs::path download(std::string_view model, const DownloadOptions& options) {
    return at_boundary({"download the model"}, [&] {
        const Caller caller(options);
        caller.check_stop();
        try {
            return find_or_fetch(ModelName::parse(model), caller);
        } catch (const fs::filesystem_error& error) {
            fail(ErrorCode::io, "cannot keep {} in the cache: {}; HF_HOME chooses another folder", model, error.what());
        }
    });
}

}  // namespace qwenrt::hub
