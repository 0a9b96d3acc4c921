#include "common/text_input.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <optional>
#include <system_error>

#include "common/binary_formats.h"
#include "common/console.h"

namespace qwenrt::tools {
namespace {

constexpr std::size_t most_bytes = std::size_t{64} << 20;
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
constexpr std::array<std::string_view, 8> spaces = {" ", "\t", "\n", "\r", "\v", "\f", "\u00A0", "\u3000"};

[[noreturn]] void fail_to_read(std::string_view name) {
    const std::error_code cause(errno, std::generic_category());
    fail("cannot read {}: {}", name, cause.message());
}

std::string read_stream(std::FILE* stream, std::string_view name) {
    std::string bytes;
    std::array<char, 1 << 16> block{};
    while (std::feof(stream) == 0 && bytes.size() <= most_bytes) {
        bytes.append(block.data(), std::fread(block.data(), 1, block.size(), stream));
        if (std::ferror(stream) != 0) fail_to_read(name);
    }
    return bytes;
}

std::string read_bytes(const std::string& path) {
    if (path == "-") return read_stream(stdin, input_name(path));
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
    if (!file) fail_to_read(path);
    return read_stream(file.get(), path);
}

// Without a BOM, Latin text in UTF-16 passes for UTF-8 in which every other byte is 0.
bool is_utf16(std::string_view bytes) {
    if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) return true;
    const std::string_view start = bytes.substr(0, 32);
    const auto alternates = [](char a, char b) { return (a == 0) != (b == 0); };
    return start.size() >= 4 && std::equal(start.begin() + 1, start.end(), start.begin(), alternates);
}

std::optional<std::size_t> find_invalid_utf8(std::string_view text) {
    const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
    const auto size = std::ssize(text);
    for (utf8proc_ssize_t offset = 0; offset < size;) {
        utf8proc_int32_t character = 0;
        const utf8proc_ssize_t length = utf8proc_iterate(bytes + offset, size - offset, &character);
        if (length < 0) return offset;
        offset += length;
    }
    return std::nullopt;
}

void require_text(std::string_view bytes, std::string_view name) {
    const bool has_nul = bytes.find('\0') != std::string_view::npos;
    const bool is_utf8 = !find_invalid_utf8(bytes);
    if (const auto format = find_binary_format(bytes, is_utf8 && !has_nul)) {
        fail("{} is {}, not text: {}", name, format->name, format->remedy);
    }
    if (bytes.size() > most_bytes) fail("{} is over the limit of {} MiB: split it", name, most_bytes >> 20);
    if (is_utf16(bytes)) fail("{} is UTF-16: save it as UTF-8, or use iconv -f UTF-16 -t UTF-8", name);
    if (is_utf8) return;
    if (has_nul) fail("{} is binary data, not text: export its text as UTF-8", name);
    require_utf8(bytes, name);
}

// A file that was converted to CR LF twice has two returns before each line feed.
void unify_line_ends(std::string& text) {
    std::size_t kept = 0;
    for (std::size_t index = 0; index < text.size(); ++index) {
        const std::string_view rest = std::string_view(text).substr(index);
        if (rest.starts_with("\r\n") || rest.starts_with("\r\r\n")) continue;
        text[kept++] = rest[0] == '\r' ? '\n' : rest[0];
    }
    text.resize(kept);
}

}  // namespace

std::string read_text(const std::string& path, LineEnds line_ends) {
    std::string text = read_bytes(path);
    require_text(text, input_name(path));
    if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
    if (line_ends == LineEnds::to_newline) unify_line_ends(text);
    return text;
}

std::string_view input_name(const std::string& path) { return path == "-" ? "standard input" : std::string_view(path); }

void require_utf8(std::string_view text, std::string_view source) {
    if (const auto offset = find_invalid_utf8(text)) {
        fail("{} has invalid UTF-8 at byte offset {}: convert it to UTF-8; for GBK, use iconv -f GB18030 -t UTF-8",
             source, *offset);
    }
}

std::string_view trim(std::string_view text) {
    for (std::size_t before = 0; before != text.size();) {
        before = text.size();
        for (const std::string_view space : spaces) {
            if (text.starts_with(space)) text.remove_prefix(space.size());
            if (text.ends_with(space)) text.remove_suffix(space.size());
        }
    }
    return text;
}

}  // namespace qwenrt::tools
