# Writes OUTPUT, which defines page_files(). Each of PATHS is served under the name in the same place of NAMES.
set(type.css "text/css; charset=utf-8")
set(type.html "text/html; charset=utf-8")
set(type.js "text/javascript; charset=utf-8")
set(type.svg "image/svg+xml")
set(type.txt "text/plain; charset=utf-8")
set(type.woff2 "font/woff2")

set(digests "")
foreach(path IN LISTS PATHS)
  file(SHA256 ${path} digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA256 digest ${digests})
string(SUBSTRING ${digest} 0 12 digest)
set(version_folder v-${digest}/)

# index.html comes first. Its files name each other by relative paths, so they all stay in that folder.
list(POP_FRONT PATHS index)
file(READ ${index} html)
string(REPLACE [["page/]] "\"page/${version_folder}" html "${html}")
file(WRITE ${OUTPUT}.html "${html}")
list(PREPEND PATHS ${OUTPUT}.html)

file(CONFIGURE OUTPUT ${OUTPUT}.part @ONLY CONTENT [[
#include "server/page_files.h"

using namespace std::string_view_literals;

std::string_view qwenrt::tools::page_version_folder() { return "@version_folder@"; }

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
