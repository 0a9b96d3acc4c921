// The names of a GGUF model's shards: STEM-00001-of-00003.gguf.
#pragma once

#include <fmt/core.h>

#include <optional>
#include <string>
#include <string_view>

#include "core/base/ascii.h"

namespace qwenrt {

inline constexpr int max_shards = 1024;  // in either format

struct ShardName {
    std::string stem;
    int count = 0;
    std::string ending;  // from "-of-" on, in the name's own letter case

    static std::optional<ShardName> parse(const std::string& name) {
        constexpr std::string_view pattern = "-#####-of-#####.gguf";
        const std::size_t start = name.size() - std::min(name.size(), pattern.size());
        if (!starts_like(ascii_lower(name.substr(start)), pattern)) return std::nullopt;
        return ShardName{name.substr(0, start), std::stoi(name.substr(start + pattern.find("f-") + 2)),
                         name.substr(start + pattern.find("-of-"))};
    }

    // `index` counts from 0, and names from 1.
    [[nodiscard]] std::string of_shard(int index) const { return fmt::format("{}-{:05}{}", stem, index + 1, ending); }
};

}  // namespace qwenrt
