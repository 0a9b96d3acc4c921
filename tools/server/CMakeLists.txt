# Included, and not a subdirectory, so that the install rules find the target among the other tools.
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib>=0.11)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS server/page.html)
file(READ server/page.html page)
file(CONFIGURE OUTPUT server/page.inc CONTENT "R\"html(@page@)html\"\n" @ONLY)

add_library(qwenrt_server STATIC server/access.cpp server/clients.cpp server/connection.cpp server/http_server.cpp
  server/memory.cpp server/model_stamp.cpp
  server/monitoring.cpp server/request_head.cpp server/requests.cpp server/responses.cpp
  server/routes.cpp server/service.cpp)
target_include_directories(qwenrt_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(qwenrt_server PUBLIC qwenrt_tools PkgConfig::httplib)
qwenrt_warnings(qwenrt_server)
# Which members of a stream are virtual depends on the library's version.
target_compile_options(qwenrt_server PUBLIC $<$<CXX_COMPILER_ID:Clang>:-Wno-inconsistent-missing-override>)

qwenrt_tool(qwen-server server/main.cpp server/settings.cpp)
target_link_libraries(qwen-server PRIVATE qwenrt_server)
