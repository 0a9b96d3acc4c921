find_package(CLI11 2.1 REQUIRED)
pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)

add_library(qwenrt_tools STATIC
  common/arguments.cpp common/console.cpp common/generation_flags.cpp common/interrupts.cpp common/json.cpp
  common/json_input.cpp common/json_size.cpp common/model_flags.cpp common/model_loading.cpp common/progress_bar.cpp
  common/text_input.cpp common/values.cpp)
target_include_directories(qwenrt_tools PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(qwenrt_tools
  PUBLIC qwenrt::qwenrt fmt::fmt Threads::Threads
  PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::utf8proc)
qwenrt_warnings(qwenrt_tools)
if(QWENRT_BUILD_HUB)
  target_link_libraries(qwenrt_tools PRIVATE qwenrt::hub)
  set_source_files_properties(common/model_loading.cpp PROPERTIES COMPILE_DEFINITIONS QWENRT_HAS_HUB)
endif()

function(qwenrt_tool name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE qwenrt_tools)
  qwenrt_warnings(${name})
endfunction()

qwenrt_tool(qwen-bench bench/main.cpp bench/measure.cpp bench/report.cpp)
qwenrt_tool(qwen-cli cli/answer.cpp cli/chat.cpp cli/each.cpp cli/keyboard.cpp cli/line_editor.cpp cli/main.cpp
  cli/parts.cpp cli/settings.cpp)
qwenrt_tool(qwen-eval eval/main.cpp eval/npy.cpp eval/scores.cpp)
qwenrt_tool(qwen-inspect inspect/main.cpp inspect/reports.cpp)
qwenrt_tool(qwen-quantize quantize/main.cpp)
target_link_libraries(qwen-cli PRIVATE PkgConfig::libedit)
include(server/CMakeLists.txt)
