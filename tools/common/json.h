// The JSON that tools read and print.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <type_traits>
#include <vector>

namespace qwenrt::tools {

// Prints a float with its own shortest digits: 0.7, where its double would print 0.699999988079071.
struct FloatSerializer;
template <class T, class Enable>
using Serializer = std::conditional_t<std::is_same_v<T, float>, FloatSerializer, nlohmann::adl_serializer<T, Enable>>;

// Keeps the order of an object's keys.
using Json = nlohmann::basic_json<nlohmann::ordered_map, std::vector, std::string, bool, std::int64_t, std::uint64_t,
                                  double, std::allocator, Serializer>;

struct FloatSerializer : nlohmann::adl_serializer<float> {
    static void to_json(Json& json, float value);
};

// On one line, with U+FFFD for bytes that are not UTF-8.
std::string dump(const Json& json);
// The same, but a string comes without its quotes and escapes.
std::string plain_text(const Json& json);

}  // namespace qwenrt::tools
