#include "core/formats/safetensors.h"

#include <algorithm>
#include <set>

#include "core/base/fail.h"
#include "core/formats/bad_download.h"
#include "core/formats/settings.h"
#include "core/formats/shard_name.h"
#include "core/formats/text_file.h"

namespace qwenrt {
namespace {

constexpr std::uint64_t length_bytes = 8;

std::string read_header(const File& file) {
    reject_placeholder(file);
    if (file.size() <= length_bytes) fail_cut_short(file, length_bytes + 2);
    if (file.read_up_to(length_bytes, 1) != "{") {
        fail(ErrorCode::bad_file, "{} is not a safetensors file: it begins with {}", file.name(),
             excerpt(file.read_up_to(0, 16)));
    }
    std::uint64_t length = 0;
    file.read(0, std::as_writable_bytes(std::span(&length, 1)));
    if (length > max_json_bytes) {
        fail(ErrorCode::bad_file, "{} is damaged: its header claims {} bytes, and the limit is {}; download it again",
             file.name(), length, max_json_bytes);
    }
    if (length_bytes + length > file.size()) fail_cut_short(file, length_bytes + length);
    return file.read_up_to(length_bytes, length);
}

std::vector<std::uint64_t> read_sizes(const StoredTensor& tensor, const nlohmann::json& entry, const char* field) {
    const auto is_size = [](const nlohmann::json& item) {
        return item.is_number_unsigned() && item.get<std::uint64_t>() <= max_file_bytes;
    };
    const nlohmann::json& list = member(entry, field);
    if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_size)) {
        reject_tensor(tensor, fmt::format("has no valid \"{}\"", field));
    }
    return list.get<std::vector<std::uint64_t>>();
}

void read_entry(StoredTensor& tensor, const nlohmann::json& entry, std::uint64_t data_start) {
    if (tensor.name.size() > max_name_length) {
        reject_tensor(tensor, fmt::format("has a name longer than the limit of {} bytes", max_name_length));
    }
    const nlohmann::json& dtype = member(entry, "dtype");
    if (!dtype.is_string()) reject_tensor(tensor, "has no valid \"dtype\"");
    tensor.type_name = dtype.get<std::string>();
    tensor.shape = read_sizes(tensor, entry, "shape");
    if (tensor.shape.size() > max_rank) {
        reject_tensor(tensor, fmt::format("has rank {}, and the limit is {}", tensor.shape.size(), max_rank));
    }
    const std::vector<std::uint64_t> range = read_sizes(tensor, entry, "data_offsets");
    if (range.size() != 2 || range[0] > range[1]) reject_tensor(tensor, "has no valid \"data_offsets\"");
    tensor.offset = data_start + range[0];
    tensor.bytes = range[1] - range[0];

    const auto* type = std::ranges::find(tensor_types, tensor.type_name, &TypeTraits::name);
    if (type == tensor_types.end() || type->quantized()) return;
    tensor.type = type->type;
    if (const std::uint64_t needed = stored_bytes(tensor, type->type); needed != tensor.bytes) {
        reject_tensor(tensor, fmt::format("has {} bytes, but its shape and type need {}", tensor.bytes, needed));
    }
}

// The format allows no holes. A resumed download that repeated a piece shows here as spare bytes.
void check_coverage(const File& file, const std::vector<StoredTensor>& tensors, std::uint64_t data_start) {
    std::uint64_t covered = data_start;
    for (const StoredTensor& tensor : tensors) covered += tensor.bytes;
    if (covered != file.size()) {
        fail(ErrorCode::bad_file, "{} is damaged: it has {} bytes, and its header accounts for {}; download it again",
             file.name(), file.size(), covered);
    }
}

bool is_file_name(std::string_view name) {
    return name.find_first_not_of('.') != std::string_view::npos && name.size() < max_name_length &&
           name.find_first_of(std::string_view("/\\\0", 3)) == std::string_view::npos;
}

}  // namespace

std::vector<StoredTensor> read_safetensors_file(const std::filesystem::path& path) {
    const auto file = std::make_shared<const File>(path);
    const std::string text = read_header(*file);
    const std::uint64_t data_start = length_bytes + text.size();
    const JsonTree header = parse_json(text, "the header of " + file->name());

    std::vector<StoredTensor> tensors;
    for (const auto& [name, entry] : header.items()) {
        if (name == "__metadata__") continue;
        tensors.push_back({.name = name, .file = file});
        read_entry(tensors.back(), entry, data_start);
    }
    check_extents(tensors);
    check_coverage(*file, tensors, data_start);
    return tensors;
}

std::vector<std::filesystem::path> read_safetensors_index(const std::filesystem::path& path) {
    const JsonTree index = read_json_file(path, max_json_values);
    const nlohmann::json& map = member(index, "weight_map");
    if (!map.is_object() || map.empty()) {
        fail(ErrorCode::bad_file, "{} has no \"weight_map\" from tensors to files", path.string());
    }
    std::set<std::string> names;
    for (const auto& [tensor, file] : map.items()) {
        const std::string name = file.is_string() ? file.get<std::string>() : "";
        if (!is_file_name(name)) {
            fail(ErrorCode::bad_file, "{} puts tensor {} in {}, which is not the name of a file in its folder",
                 path.string(), excerpt(tensor), excerpt(name));
        }
        names.insert(name);
        if (names.size() > max_shards) {
            fail(ErrorCode::bad_file, "{} names more than the limit of {} shards", path.string(), max_shards);
        }
    }
    std::vector<std::filesystem::path> shards;
    for (const std::string& name : names) shards.push_back(path.parent_path() / name);
    return shards;
}

}  // namespace qwenrt
