#include "core/formats/gguf.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "core/base/fail.h"
#include "core/base/numbers.h"
#include "core/formats/bad_download.h"

namespace qwenrt {
namespace {

static_assert(std::endian::native == std::endian::little, "both formats are read without swapping bytes");

// A damaged count must not become an allocation. Qwen's header has 6 MiB and 455,000 list items.
constexpr std::uint64_t max_header_bytes = 64 << 20;
constexpr std::uint64_t max_list_items = 1 << 21;  // over all lists
constexpr std::uint64_t max_keys = 1 << 16;

using ValueType = GgufValueType;

// By id. The gaps are ids that were withdrawn.
constexpr std::array<std::string_view, 40> type_names{
    "F32",    "F16",   "Q4_0",  "Q4_1",   "",      "",      "Q5_0",    "Q5_1",   "Q8_0",    "Q8_1",
    "Q2_K",   "Q3_K",  "Q4_K",  "Q5_K",   "Q6_K",  "Q8_K",  "IQ2_XXS", "IQ2_XS", "IQ3_XXS", "IQ1_S",
    "IQ4_NL", "IQ3_S", "IQ2_S", "IQ4_XS", "I8",    "I16",   "I32",     "I64",    "F64",     "IQ1_M",
    "BF16",   "",      "",      "",       "TQ1_0", "TQ2_0", "",        "",       "",        "MXFP4"};

// Reads a header from front to back, in large pieces.
class Cursor {
public:
    explicit Cursor(const File& file) : file_(file) {}

    [[nodiscard]] std::uint64_t position() const { return position_; }

    // Valid until the next read.
    std::string_view bytes(std::uint64_t count) {
        require_bytes(count);
        if (count > unread_.size()) refill(count);
        const std::string_view taken = unread_.substr(0, count);
        unread_.remove_prefix(count);
        position_ += count;
        return taken;
    }

    template <class T>
    T read() {
        T value;
        std::memcpy(&value, bytes(sizeof value).data(), sizeof value);
        return value;
    }

    template <class T = std::uint64_t>
    std::uint64_t count(std::string_view what, std::uint64_t most) {
        const std::uint64_t value = read<T>();
        if (value > most) damaged(fmt::format("{} is {}, and the limit is {}", what, value, most));
        return value;
    }

    std::string string() { return std::string(bytes(count("a string's length", max_header_bytes))); }
    std::string name() { return std::string(bytes(count("a name's length", max_name_length))); }

    std::uint64_t list_length() {
        const std::uint64_t length = count("a list's length", max_list_items);
        list_items_ += length;
        if (list_items_ > max_list_items) {
            damaged(fmt::format("its lists have more than the limit of {} items", max_list_items));
        }
        require_bytes(length);
        return length;
    }

    [[noreturn]] void damaged(std::string_view problem) const {
        fail(ErrorCode::bad_file, "{} is damaged near byte {}: {}; download it again", file_.name(), position_,
             problem);
    }

private:
    void require_bytes(std::uint64_t count) const {
        if (position_ + count > file_.size()) fail_cut_short(file_, position_ + count);
        if (position_ + count > max_header_bytes) {
            damaged(fmt::format("the header is longer than the limit of {} MiB", max_header_bytes >> 20));
        }
    }

    void refill(std::uint64_t count) {
        constexpr std::uint64_t piece = 256 << 10;
        buffer_.resize(std::min(std::max(count, piece), file_.size() - position_));
        file_.read(position_, std::as_writable_bytes(std::span(buffer_)));
        unread_ = buffer_;
    }

    const File& file_;
    std::string buffer_;
    std::string_view unread_;
    std::uint64_t position_ = 0;
    std::uint64_t list_items_ = 0;
};

void read_signature(Cursor& cursor, const File& file) {
    const std::string_view magic = cursor.bytes(4);
    if (magic != "GGUF") {
        fail(ErrorCode::bad_file, "{} is not a GGUF file: it begins with {}", file.name(), excerpt(magic));
    }
    const auto version = cursor.read<std::uint32_t>();
    if (version != 0 && (version & 0xffff) == 0) {
        fail(ErrorCode::unsupported, "{} is a big-endian GGUF file; use the little-endian one", file.name());
    }
    if (version != 2 && version != 3) {
        fail(ErrorCode::unsupported, "{} has GGUF version {}; use a file of version 2 or 3", file.name(), version);
    }
}

std::int64_t read_integer(Cursor& cursor, ValueType type) {
    switch (type) {
        case ValueType::u8:
        case ValueType::boolean:
            return cursor.read<std::uint8_t>();
        case ValueType::i8:
            return cursor.read<std::int8_t>();
        case ValueType::u16:
            return cursor.read<std::uint16_t>();
        case ValueType::i16:
            return cursor.read<std::int16_t>();
        case ValueType::u32:
            return cursor.read<std::uint32_t>();
        case ValueType::i32:
            return cursor.read<std::int32_t>();
        case ValueType::u64:
            return static_cast<std::int64_t>(std::min<std::uint64_t>(cursor.read<std::uint64_t>(), INT64_MAX));
        case ValueType::i64:
            return cursor.read<std::int64_t>();
        case ValueType::array:
            cursor.damaged("a list holds lists");
        default:
            cursor.damaged(fmt::format("there is no value type {}", static_cast<std::uint32_t>(type)));
    }
}

template <class ReadItem>
auto read_items(std::uint64_t length, ReadItem read_item) {
    std::vector<decltype(read_item())> items;
    items.reserve(length);
    while (items.size() < length) items.push_back(read_item());
    return items;
}

Settings::Value read_list(Cursor& cursor) {
    const auto type = cursor.read<ValueType>();
    const std::uint64_t length = cursor.list_length();
    if (type == ValueType::string) return read_items(length, [&] { return cursor.string(); });
    if (type == ValueType::f32) return read_items(length, [&] { return cursor.read<float>(); });
    if (type == ValueType::f64) {
        cursor.bytes(length * sizeof(double));
        return Settings::Compound{};
    }
    return read_items(length, [&] { return read_integer(cursor, type); });
}

Settings::Value read_value(Cursor& cursor) {
    switch (const auto type = cursor.read<ValueType>()) {
        case ValueType::f32:
            return double{cursor.read<float>()};
        case ValueType::f64:
            return cursor.read<double>();
        case ValueType::boolean:
            return cursor.read<std::uint8_t>() != 0;
        case ValueType::string:
            return cursor.string();
        case ValueType::array:
            return read_list(cursor);
        default:
            return read_integer(cursor, type);
    }
}

// The offset is still relative to the data section.
StoredTensor read_tensor(Cursor& cursor, const std::shared_ptr<const File>& file) {
    StoredTensor tensor{.name = cursor.name(), .file = file};
    tensor.shape = read_items(cursor.count<std::uint32_t>("a tensor's rank", max_rank),
                              [&] { return cursor.read<std::uint64_t>(); });
    std::ranges::reverse(tensor.shape);
    const auto id = cursor.read<std::uint32_t>();
    const bool is_known = id < type_names.size() && !type_names[id].empty();
    tensor.type_name = is_known ? std::string(type_names[id]) : fmt::format("GGML type {}", id);
    tensor.offset = cursor.count("a tensor's offset", max_file_bytes);
    if (const auto* type = std::ranges::find(tensor_types, tensor.type_name, &TypeTraits::name);
        type != tensor_types.end()) {
        tensor.type = type->type;
        tensor.bytes = stored_bytes(tensor, type->type);
    }
    return tensor;
}

void locate_data(Gguf& gguf, std::uint64_t header_bytes) {
    const std::uint64_t alignment = gguf.metadata.integer("general.alignment", 1, 1 << 30).value_or(32);
    for (StoredTensor& tensor : gguf.tensors) {
        if (tensor.offset % alignment != 0) {
            reject_tensor(tensor,
                          fmt::format("has offset {}, which is not a multiple of {}", tensor.offset, alignment));
        }
        tensor.offset += round_up(header_bytes, alignment);
    }
    check_extents(gguf.tensors);
}

}  // namespace

std::uint32_t gguf_type_id(TensorType type) {
    return static_cast<std::uint32_t>(std::ranges::find(type_names, traits(type).name) - type_names.begin());
}

Gguf read_gguf_file(const std::filesystem::path& path) {
    const auto file = std::make_shared<const File>(path);
    reject_placeholder(*file);
    Cursor cursor(*file);
    read_signature(cursor, *file);
    const std::uint64_t tensors = cursor.count("the number of tensors", max_tensors);
    const std::uint64_t keys = cursor.count("the number of keys", max_keys);

    Gguf gguf{Settings(file->name())};
    for (std::uint64_t i = 0; i < keys; ++i) {
        const std::uint64_t start = cursor.position();
        const std::string key = cursor.name();
        if (!gguf.metadata.add(key, read_value(cursor))) cursor.damaged("it repeats the key " + excerpt(key));
        gguf.records.push_back({key, start, cursor.position() - start});
    }
    gguf.tensors = read_items(tensors, [&] { return read_tensor(cursor, file); });
    locate_data(gguf, cursor.position());
    return gguf;
}

}  // namespace qwenrt
