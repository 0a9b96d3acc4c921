#include "core/formats/bad_download.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/ascii.h"
#include "core/base/fail.h"
#include "core/tensor/quant_blocks.h"

namespace qwenrt {
namespace {

// The file's first text in lower case, after any BOM and blank space.
std::string opening_text(const File& file) {
    std::string text = file.read_up_to(0, 512);
    text.erase(0, text.find_first_not_of("\xEF\xBB\xBF \t\r\n"));
    return ascii_lower(text);
}

std::string_view promised_size(std::string_view pointer) {
    constexpr std::string_view label = "\nsize ";
    const std::size_t start = pointer.find(label);
    if (start == std::string_view::npos) return "more";
    pointer.remove_prefix(start + label.size());
    return pointer.substr(0, pointer.find_first_not_of("0123456789"));
}

bool holds_only_zeros(const std::string& bytes, std::optional<TensorType> type) {
    if (bytes.find_first_not_of('\0') == std::string::npos) return true;
    if (!type) return false;
    // A zero may have a sign, or an offset.
    std::vector<float> values(bytes.size() / traits(*type).block_bytes * traits(*type).block);
    decode_values(*type, reinterpret_cast<const std::byte*>(bytes.data()), values);
    return std::ranges::all_of(values, [](float value) { return value == 0; });
}

}  // namespace

void reject_placeholder(const File& file) {
    const std::string text = opening_text(file);
    if (text.starts_with("version https://git-lfs")) {
        fail(ErrorCode::bad_file,
             "{} is a Git LFS pointer of {} bytes, and the real file has {} bytes; run `git lfs pull` in its folder",
             file.name(), file.size(), promised_size(text));
    }
    if (text.starts_with("<!doctype html") || text.starts_with("<html")) {
        fail(ErrorCode::bad_file,
             "{} is an HTML page of {} bytes; download the file itself (on Hugging Face, its address has /resolve/ "
             "in place of /blob/)",
             file.name(), file.size());
    }
}

bool is_blank(const StoredTensor& tensor) {
    const std::uint64_t block = tensor.type ? traits(*tensor.type).block_bytes : 1;
    for (std::uint64_t done = 0, piece = block; done < tensor.bytes;
         done += piece, piece = std::min(16 * piece, block << 14)) {
        const std::string bytes = tensor.file->read_up_to(tensor.offset + done, std::min(piece, tensor.bytes - done));
        if (!holds_only_zeros(bytes, tensor.type)) return false;
    }
    return true;
}

void fail_cut_short(const File& file, std::uint64_t expected_bytes) {
    fail(ErrorCode::bad_file, "{} is truncated: it has {} bytes, and its header needs at least {}; download it again",
         file.name(), file.size(), expected_bytes);
}

}  // namespace qwenrt
