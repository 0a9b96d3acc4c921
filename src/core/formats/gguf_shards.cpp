#include <algorithm>
#include <limits>

#include "core/ascii.h"
#include "core/fail.h"
#include "core/formats/gguf.h"

namespace qwenrt {
namespace {

constexpr std::string_view name_ending = "-#####-of-#####.gguf";
constexpr std::size_t digits = 5;

bool is_shard_name(std::string_view name) {
    const auto matches = [](char c, char wanted) { return wanted == '#' ? c >= '0' && c <= '9' : c == wanted; };
    return name.size() >= name_ending.size() &&
           std::ranges::equal(ascii_lower(name.substr(name.size() - name_ending.size())), name_ending, matches);
}

// `index` counts from 0, and names from 1.
std::filesystem::path sibling(std::string shard, int index) {
    return shard.replace(shard.size() - name_ending.size() + 1, digits, fmt::format("{:05}", index + 1));
}

int shard_count(const Gguf& gguf) {
    return std::max(1, gguf.metadata.integer("split.count", 0, max_shards).value_or(1));
}

void check_place(const Gguf& shard, int index, int count) {
    const int stated = shard.metadata.integer("split.no", 0, max_shards).value_or(0);
    if (stated != index || shard_count(shard) != count) {
        fail(ErrorCode::bad_file, "{} holds shard {} of {}, and not shard {} of {}; download it again",
             shard.metadata.source(), stated + 1, shard_count(shard), index + 1, count);
    }
}

Gguf join(const std::vector<std::filesystem::path>& shards, Gguf first) {
    const int count = static_cast<int>(shards.size());
    check_place(first, 0, count);
    for (int index = 1; index < count; ++index) {
        Gguf shard = read_gguf_file(shards[index]);
        check_place(shard, index, count);
        append_tensors(std::move(shard.tensors), first.tensors);
    }
    const auto stated = first.metadata.integer("split.tensors.count", 0, std::numeric_limits<int>::max());
    if (stated && *stated != std::ssize(first.tensors)) {
        first.metadata.reject(ErrorCode::bad_file, "split.tensors.count",
                              fmt::format("the shards hold {} tensors; download them again", first.tensors.size()));
    }
    return first;
}

}  // namespace

std::filesystem::path first_gguf_shard(const std::filesystem::path& path) {
    return is_shard_name(path.string()) ? sibling(path.string(), 0) : path;
}

Gguf read_gguf(const std::filesystem::path& path) {
    Gguf given = read_gguf_file(path);
    const int count = shard_count(given);
    if (count == 1) return given;
    if (!is_shard_name(path.string())) {
        fail(ErrorCode::not_found,
             "{} is one of {} shards, which are found by name: call them NAME-00001-of-{:05}.gguf "
             "and so on",
             path.string(), count, count);
    }
    std::vector<std::filesystem::path> shards(count);
    for (int index = 0; index < count; ++index) shards[index] = sibling(path.string(), index);
    require_shards(shards);
    return join(shards, path == shards.front() ? std::move(given) : read_gguf_file(shards.front()));
}

}  // namespace qwenrt
