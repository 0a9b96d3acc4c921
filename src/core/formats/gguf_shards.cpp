#include <algorithm>
#include <limits>

#include "core/base/fail.h"
#include "core/formats/gguf.h"
#include "core/formats/shard_name.h"

namespace qwenrt {
namespace {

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
    const auto name = ShardName::parse(path.string());
    return name ? name->of_shard(0) : path.string();
}

Gguf read_gguf(const std::filesystem::path& path) {
    Gguf given = read_gguf_file(path);
    const int count = shard_count(given);
    if (count == 1) return given;
    const auto name = ShardName::parse(path.string());
    if (!name) {
        fail(ErrorCode::not_found,
             "{} is one of {} shards, which are found by name: call them NAME-00001-of-{:05}.gguf "
             "and so on",
             path.string(), count, count);
    }
    std::vector<std::filesystem::path> shards(count);
    for (int index = 0; index < count; ++index) shards[index] = name->of_shard(index);
    require_shards(shards);
    return join(shards, path == shards.front() ? std::move(given) : read_gguf_file(shards.front()));
}

}  // namespace qwenrt
