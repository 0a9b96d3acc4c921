#include "core/formats/text_file.h"

#include "core/base/fail.h"
#include "core/base/platform/file.h"
#include "core/base/utf8.h"
#include "core/formats/bad_download.h"

namespace qwenrt {
namespace {

// Without a BOM, it shows as a zero byte beside the first letter.
bool is_utf16(std::string_view text) {
    if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) return true;
    return text.size() >= 2 && (text[0] == 0) != (text[1] == 0);
}

}  // namespace

std::string read_small_file(const std::filesystem::path& path) {
    const File file(path);
    reject_placeholder(file);
    return file.read_whole();
}

std::string read_text_file(const std::filesystem::path& path) {
    std::string text = read_small_file(path);
    if (is_utf16(text)) fail(ErrorCode::bad_file, "{} is UTF-16; save it as UTF-8", path.string());
    require_utf8(text, path.string(), ErrorCode::bad_file);
    if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
    return text;
}

JsonTree read_json_file(const std::filesystem::path& path, std::size_t most_values) {
    return parse_json(read_text_file(path), path.string(), most_values);
}

}  // namespace qwenrt
