// What the Hugging Face cache holds.
#include <algorithm>

#include "core/base/boundary.h"
#include "core/base/fail.h"
#include "core/base/platform/folder.h"
#include "core/hub/cache.h"
#include "core/hub/documents.h"
#include "core/hub/settings.h"
#include "qwenrt/hub.h"

namespace qwenrt::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view repository_prefix = "models--";

std::vector<fs::path> sorted_entries(const fs::path& folder) {
    std::vector<fs::path> paths = fs::is_directory(folder) ? list_folder(folder) : std::vector<fs::path>();
    std::ranges::sort(paths);
    return paths;
}

// A fault becomes an entry of its own, so that it hides no other.
void with_fault_listed(const fs::path& path, std::vector<LocalModel>& models, const auto& work) {
    try {
        work();
    } catch (const std::bad_alloc&) {
        throw;
    } catch (const std::exception&) {
        models.push_back({.path = path, .problem = current_error({"read", &path}).what()});
    }
}

class Inventory {
public:
    explicit Inventory(const fs::path& folder)
        : folder_(folder), repository_(repository_of(folder)), cache_(folder.parent_path(), repository_) {}

    void add_to(std::vector<LocalModel>& models) {
        for (const fs::path& snapshot : sorted_entries(folder_ / "snapshots")) {
            if (fs::is_directory(snapshot)) with_fault_listed(snapshot, models, [&] { add_snapshot(snapshot); });
        }
        // Snapshots share their blobs. The one that a name leads to stands for the others.
        for (const Entry& entry : entries_) {
            const auto stands_for = [&](const Entry& other) {
                return other.weights == entry.weights && std::pair(other.rank, &other) < std::pair(entry.rank, &entry);
            };
            if (std::ranges::none_of(entries_, stands_for)) models.push_back(entry.model);
        }
        std::uint64_t unfinished = 0;
        for (const fs::path& blob : sorted_entries(folder_ / "blobs")) {
            if (blob.extension() == ".incomplete") unfinished += fs::file_size(blob);
        }
        if (unfinished > 0) models.push_back({repository_, folder_, unfinished, "a download is unfinished"});
    }

private:
    enum class Rank { named, whole, partial };
    struct Entry {
        LocalModel model;
        std::set<fs::path> weights;  // their blobs
        Rank rank = Rank::partial;
    };

    static std::string repository_of(const fs::path& folder) {
        std::string name = folder.filename().string().substr(repository_prefix.size());
        if (const std::size_t slash = name.find("--"); slash != std::string::npos) name.replace(slash, 2, "/");
        return name;
    }

    void add_snapshot(const fs::path& snapshot) {
        const Listing present = files_under(snapshot);
        for (const Selection& selection : select_each(present)) {
            Listing files(selection.files.begin(), selection.files.end());
            if (selection.has_index) files.merge(read_shard_names(snapshot / shard_index));
            Entry entry{{.path = cache_.model_path(snapshot.filename(), selection)}};
            for (const std::string& file : files) {
                if (present.contains(file)) {
                    entry.model.bytes += fs::file_size(snapshot / file);
                    if (!selection.entry.empty() || file.ends_with(".safetensors"))
                        entry.weights.insert(fs::canonical(snapshot / file));
                } else if (entry.model.problem.empty()) {
                    entry.model.problem = fmt::format("the download is unfinished: {} is missing", file);
                }
            }
            if (selection.entry.empty() && !has_tokenizer(present))
                entry.model.problem = "the download has no tokenizer";
            if (entry.model.problem.empty()) {
                entry.model.name = name_leading_to(entry.model.path, selection);
                entry.rank = entry.model.name.empty() ? Rank::whole : Rank::named;
            } else {
                entry.model.name = names_for(selection).front();
            }
            entries_.push_back(std::move(entry));
        }
    }

    // The shortest first.
    [[nodiscard]] std::vector<std::string> names_for(const Selection& selection) const {
        if (selection.entry.empty()) return {repository_};
        std::vector<std::string> names;
        for (const std::string& quant : {quant_of(selection.entry), selection.entry}) {
            if (!quant.empty()) names.push_back(fmt::format("{}:{}", repository_, quant));
        }
        return names;
    }

    // None leads to another branch, or to a version that a newer one hides.
    [[nodiscard]] std::string name_leading_to(const fs::path& path, const Selection& selection) const try {
        for (const std::string& name : names_for(selection)) {
            const std::optional<CachedModel> found = cache_.find(ModelName::parse(name));
            if (found && found->path == path) return name;
        }
        return {};
    } catch (const Error&) {
        return {};  // a repository without an ORG
    }

    fs::path folder_;
    std::string repository_;
    Cache cache_;
    std::vector<Entry> entries_;
};

}  // namespace

std::vector<LocalModel> list_cached_models() {
    return at_boundary({"list the Hugging Face cache"}, [] {
        std::vector<LocalModel> models;
        const fs::path root = cache_folder();
        with_fault_listed(root, models, [&] {
            for (const fs::path& folder : sorted_entries(root)) {
                if (folder.filename().string().starts_with(repository_prefix))
                    with_fault_listed(folder, models, [&] { Inventory(folder).add_to(models); });
            }
        });
        return models;
    });
}

}  // namespace qwenrt::hub
