#include "core/hub/cache.h"

#include <algorithm>

#include "core/base/platform/folder.h"
#include "core/hub/documents.h"

namespace qwenrt::hub {
namespace {

namespace fs = std::filesystem;

bool holds_all(const fs::path& snapshot, const Listing& present, const Selection& selection) {
    const auto is_present = [&](const std::string& file) { return present.contains(file); };
    return std::ranges::all_of(selection.files, is_present) &&
           (!selection.has_index || std::ranges::all_of(read_shard_names(snapshot / shard_index), is_present));
}

void write_whole(const fs::path& scratch, const fs::path& path, std::string_view text) {
    fs::remove(scratch);
    AppendFile file(scratch);
    file.append(text);
    file.publish(path);
}

void link(const fs::path& scratch, const fs::path& path, const fs::path& blob) {
    fs::remove(scratch);
    fs::create_directories(path.parent_path());
    fs::create_symlink(blob.lexically_relative(path.parent_path()), scratch);
    fs::rename(scratch, path);
}

}  // namespace

Listing files_under(const fs::path& folder, const fs::path& prefix) {
    Listing files;
    for (const fs::path& path : list_folder(folder)) {
        const fs::path name = prefix / path.filename();
        if (fs::is_regular_file(path)) files.insert(name.string());
        if (fs::is_directory(fs::symlink_status(path))) files.merge(files_under(path, name));
    }
    return files;
}

bool has_tokenizer(const Listing& files) {
    return files.contains("tokenizer.json") || files.contains("tokenizer.model") ||
           (files.contains("vocab.json") && files.contains("merges.txt"));
}

Cache::Cache(const fs::path& root, const std::string& repository) {
    std::string name = "models--" + repository;
    if (const std::size_t slash = name.find('/'); slash != std::string::npos) name.replace(slash, 1, "--");
    folder_ = root / name;
    locks_ = root / ".locks" / name;
}

std::optional<CachedModel> Cache::find(const ModelName& name) const {
    std::optional<CachedModel> doubtful;
    for (const std::string& commit : commits()) {
        std::optional<CachedModel> model = find_in(commit, name);
        if (model && model->unverified_files.empty()) return model;
        if (!doubtful) doubtful = std::move(model);
    }
    return doubtful;
}

std::unique_ptr<AppendFile> Cache::lock(const std::string& key, const Caller& caller) const {
    for (int tries = 0;; ++tries) {
        auto file = std::make_unique<AppendFile>(locks_ / (key + ".lock"));
        if (file->try_lock()) return file;
        if (tries == 5) caller.log(LogLevel::info, "waiting for another download of the same file");
        caller.sleep(std::chrono::milliseconds(100));
    }
}

void Cache::add_snapshot(const std::string& commit, const Listing& listing,
                         const std::map<std::string, std::string>& checksums, const Caller& caller) const {
    const auto held = lock("snapshots", caller);
    const fs::path scratch = folder_ / ".qwenrt" / "scratch";
    std::string lines;
    for (const std::string& file : listing) lines += file + '\n';
    // The listing goes first, so that a snapshot which is cut short shows as incomplete.
    write_whole(scratch, folder_ / ".qwenrt" / commit, lines);
    for (const auto& [file, checksum] : checksums) link(scratch, snapshot(commit) / file, blob(checksum));
    write_whole(scratch, folder_ / "refs" / "main", commit);
}

fs::path Cache::model_path(const std::string& commit, const Selection& selection) const {
    return selection.entry.empty() ? snapshot(commit) : snapshot(commit) / selection.entry;
}

// Only commits that main has pointed at: a snapshot that Python took of another branch is another model.
std::vector<std::string> Cache::commits() const {
    std::vector<std::string> found;
    if (fs::is_directory(folder_ / ".qwenrt")) {
        for (const fs::path& path : list_folder(folder_ / ".qwenrt")) found.push_back(path.filename());
    }
    const auto is_gone = [&](const std::string& commit) {
        return !is_sha1(commit) || !fs::is_directory(snapshot(commit));
    };
    std::erase_if(found, is_gone);
    std::ranges::sort(found, std::greater(),
                      [&](const std::string& commit) { return fs::last_write_time(folder_ / ".qwenrt" / commit); });

    const std::string main = first_line(folder_ / "refs" / "main");
    std::erase(found, main);
    if (!is_gone(main)) found.insert(found.begin(), main);
    return found;
}

std::optional<Listing> Cache::known_listing(const std::string& commit) const {
    const std::string lines = contents_or_nothing(folder_ / ".qwenrt" / commit);
    if (lines.empty()) return read_python_listing(folder_ / "trees" / (commit + ".json"));
    Listing listing;
    for (std::size_t start = 0, end = 0; (end = lines.find('\n', start)) != std::string::npos; start = end + 1) {
        listing.insert(lines.substr(start, end - start));
    }
    return listing;
}

std::optional<CachedModel> Cache::find_in(const std::string& commit, const ModelName& name) const {
    const Listing present = files_under(snapshot(commit));
    const std::optional<Listing> listing = known_listing(commit);
    Selection selection;
    try {
        selection = select_files(name, listing.value_or(present));
        if (!holds_all(snapshot(commit), present, selection)) return std::nullopt;
    } catch (const Error&) {
        return std::nullopt;  // The hub may have what this snapshot lacks.
    }
    CachedModel model{.path = model_path(commit, selection)};
    if (listing) return model;

    if (selection.entry.empty()) {
        if (!has_tokenizer(present)) return std::nullopt;
        model.unverified_files = unverified_files(commit, present);
    } else if (name.quant.empty() && quant_of(selection.entry) != default_quant) {
        return std::nullopt;  // It is the only one here, but need not be the repository's only one.
    }
    return model;
}

std::vector<std::string> Cache::unverified_files(const std::string& commit, const Listing& present) const {
    std::vector<std::string> files{"generation_config.json", "tokenizer_config.json"};
    if (!holds_chat_template(snapshot(commit) / "tokenizer_config.json")) files.emplace_back("chat_template.jinja");
    std::erase_if(files, [&](const std::string& file) {
        return present.contains(file) || fs::exists(folder_ / ".no_exist" / commit / file);
    });
    return files;
}

}  // namespace qwenrt::hub
