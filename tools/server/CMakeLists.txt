# Included, and not a subdirectory, so that the install rules find the target among the other tools.
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib>=0.11)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS server/page.html)
file(READ server/page.html page)
file(CONFIGURE OUTPUT server/page.inc CONTENT "R\"html(@page@)html\"\n" @ONLY)

qwenrt_tool(qwen-server server/access.cpp server/connection.cpp server/http_server.cpp server/main.cpp
  server/monitoring.cpp server/parameters.cpp server/requests.cpp server/responses.cpp server/routes.cpp
  server/service.cpp server/settings.cpp)
target_include_directories(qwen-server PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(qwen-server PRIVATE nlohmann_json::nlohmann_json PkgConfig::httplib)
# Which members of a stream are virtual depends on the library's version.
target_compile_options(qwen-server PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-inconsistent-missing-override>)
