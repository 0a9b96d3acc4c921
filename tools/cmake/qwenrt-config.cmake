# find_package(qwenrt) gives qwenrt::qwenrt and qwenrt::hub, and the archives qwenrt::qwenrt_static and
# qwenrt::hub_static.
include("${CMAKE_CURRENT_LIST_DIR}/qwenrt-targets.cmake")

foreach(_qwenrt_name qwenrt hub)
  if(TARGET qwenrt::${_qwenrt_name} AND NOT TARGET qwenrt::${_qwenrt_name}_static)
    add_library(qwenrt::${_qwenrt_name}_static ALIAS qwenrt::${_qwenrt_name})
  endif()
endforeach()

# Only the archives need these. CMake names a missing one when a program links an archive.
find_package(Threads QUIET)
find_package(fmt QUIET)
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(qwenrt_text QUIET IMPORTED_TARGET libpcre2-8 libutf8proc sentencepiece)
endif()
if(TARGET qwenrt::hub)
  find_package(CURL QUIET)
  find_package(OpenSSL QUIET COMPONENTS Crypto)
endif()
