#include "core/hub/documents.h"

#include "core/base/fail.h"
#include "core/base/json_tree.h"
#include "core/base/platform/file.h"
#include "core/formats/shard_name.h"
#include "core/hub/files.h"

namespace qwenrt::hub {
namespace {

using nlohmann::json;

JsonTree parse_or_null(std::string_view text) {
    try {
        return parse_json(text, "");
    } catch (const Error&) {
        return {};
    }
}

std::string text_of(const json& value) { return value.is_string() ? value.get<std::string>() : std::string(); }

}  // namespace

std::optional<Listing> parse_tree_page(std::string_view text) {
    const JsonTree page = parse_or_null(text);
    if (!page.is_array()) return std::nullopt;
    Listing files;
    for (const json& entry : page) {
        std::string name = text_of(member(entry, "path"));
        if (text_of(member(entry, "type")) == "file" && is_inner_path(name)) files.insert(std::move(name));
    }
    return files;
}

std::optional<Listing> read_python_listing(const std::filesystem::path& path) {
    const JsonTree tree = parse_or_null(contents_or_nothing(path));
    const json& entries = member(tree, "files");
    if (!entries.is_object()) return std::nullopt;
    Listing files;
    for (const auto& entry : entries.items()) {
        if (is_inner_path(entry.key())) files.insert(entry.key());
    }
    return files;
}

Listing read_shard_names(const std::filesystem::path& index) {
    const std::string source = fmt::format("{} ({})", shard_index, index.string());
    const JsonTree document = parse_json(File(index).read_whole(), source);
    const json& weight_map = member(document, "weight_map");
    if (!weight_map.is_object()) fail(ErrorCode::bad_file, "{} has no weight_map", source);
    Listing shards;
    for (const json& value : weight_map) {
        const std::string shard = text_of(value);
        if (!is_inner_path(shard)) {
            fail(ErrorCode::bad_file, "{} names the shard '{:.300}', which is outside its folder", shard_index, shard);
        }
        shards.insert(shard);
        if (shards.size() > max_shards) {
            fail(ErrorCode::bad_file, "{} names more than the limit of {} shards", shard_index, max_shards);
        }
    }
    return shards;
}

bool holds_chat_template(const std::filesystem::path& tokenizer_config) {
    return !member(parse_or_null(contents_or_nothing(tokenizer_config)), "chat_template").is_null();
}

}  // namespace qwenrt::hub
