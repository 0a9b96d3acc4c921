#include "core/formats/text_file.h"

#include <sstream>

#include "core/fail.h"
#include "core/formats/bad_download.h"
#include "core/formats/json_limits.h"
#include "core/platform/file.h"
#include "tokenizer/utf8.h"

namespace qwenrt {
namespace {

constexpr std::uint64_t max_small_file_mib = 64;

// Without a BOM, it shows as a zero byte beside the first letter.
bool is_utf16(std::string_view text) {
    if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) return true;
    return text.size() >= 2 && (text[0] == 0) != (text[1] == 0);
}

}  // namespace

std::string read_small_file(const std::filesystem::path& path) {
    const File file(path);
    if (file.size() > max_small_file_mib << 20) {
        fail(ErrorCode::bad_file, "{} has {} bytes, and the limit for such a file is {} MiB", file.name(), file.size(),
             max_small_file_mib);
    }
    reject_placeholder(file);
    return file.read_up_to(0, file.size());
}

std::string read_text_file(const std::filesystem::path& path) {
    std::string text = read_small_file(path);
    if (is_utf16(text)) fail(ErrorCode::bad_file, "{} is UTF-16; save it as UTF-8", path.string());
    require_utf8(text, path.string(), ErrorCode::bad_file);
    if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
    return text;
}

JsonTree parse_json(std::string_view text, std::string_view source) {
    check_json_limits(text, source, ErrorCode::bad_file);
    try {
        // Only from a stream does the parser fill a value that we own.
        JsonTree tree;
        std::istringstream stream{std::string(text)};
        stream >> static_cast<nlohmann::json&>(tree);
        if ((stream >> std::ws).peek() > 0) {
            fail(ErrorCode::bad_file, "{} is not valid JSON: text follows its end", source);
        }
        return tree;
    } catch (const nlohmann::json::exception& error) {
        reject_json(error, source, ErrorCode::bad_file);
    }
}

JsonTree read_json_file(const std::filesystem::path& path) { return parse_json(read_text_file(path), path.string()); }

}  // namespace qwenrt
