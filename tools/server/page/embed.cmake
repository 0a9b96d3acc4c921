# Writes OUTPUT, which defines page_files(). Each of PATHS is served under the name in the same place of NAMES.
set(type.css "text/css; charset=utf-8")
set(type.html "text/html; charset=utf-8")
set(type.js "text/javascript; charset=utf-8")
set(type.svg "image/svg+xml")
set(type.txt "text/plain; charset=utf-8")
set(type.woff2 "font/woff2")

file(WRITE ${OUTPUT}.part [[
#include "server/page_files.h"

using namespace std::string_view_literals;

std::span<const qwenrt::tools::PageFile> qwenrt::tools::page_files() {
    static constexpr PageFile files[] = {
]])
# A string literal compiles many times as fast as an array of numbers. One match for eight bytes is faster too.
string(REPEAT "(..)" 8 eight_bytes)
foreach(name path IN ZIP_LISTS NAMES PATHS)
  cmake_path(GET name EXTENSION LAST_ONLY extension)
  file(READ ${path} digits HEX)
  file(SIZE ${path} size)
  string(REPEAT 00 7 padding)
  string(REGEX REPLACE ${eight_bytes} [[\\x\1\\x\2\\x\3\\x\4\\x\5\\x\6\\x\7\\x\8]] bytes ${digits}${padding})
  math(EXPR length "4 * ${size}")
  string(SUBSTRING ${bytes} 0 ${length} bytes)
  file(APPEND ${OUTPUT}.part "        {\"${name}\", \"${type${extension}}\", \"${bytes}\"sv},\n")
endforeach()
file(APPEND ${OUTPUT}.part "    };\n    return files;\n}\n")
file(RENAME ${OUTPUT}.part ${OUTPUT})
