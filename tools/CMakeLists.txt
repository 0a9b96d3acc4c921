find_package(CLI11 2.1 REQUIRED)
pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)
pkg_check_modules(md4c REQUIRED IMPORTED_TARGET md4c)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)

add_library(qwenrt_tools STATIC
  common/arguments.cpp common/binary_formats.cpp common/console.cpp common/diagnostics.cpp
  common/generation_flags.cpp common/interrupts.cpp common/json.cpp common/llama_flags.cpp common/sampler_names.cpp
  common/json_input.cpp common/messages.cpp common/model_flags.cpp common/model_loading.cpp common/npy.cpp
  common/parameters.cpp common/progress_bar.cpp common/text_input.cpp common/values.cpp)
target_include_directories(qwenrt_tools PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(qwenrt_tools
  PUBLIC qwenrt::qwenrt fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE CLI11::CLI11 PkgConfig::utf8proc)
qwenrt_warnings(qwenrt_tools)
if(QWENRT_BUILD_HUB)
  target_link_libraries(qwenrt_tools PRIVATE qwenrt::hub)
  set_source_files_properties(common/model_loading.cpp PROPERTIES COMPILE_DEFINITIONS QWENRT_HAS_HUB)
endif()

# What --each parses, which the fuzzer links too.
add_library(qwenrt_documents STATIC cli/journal.cpp cli/markdown.cpp cli/markdown_input.cpp cli/parts.cpp
  cli/subtitles.cpp)
target_link_libraries(qwenrt_documents PUBLIC qwenrt_tools PRIVATE PkgConfig::md4c)
qwenrt_warnings(qwenrt_documents)

function(qwenrt_tool name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE qwenrt_tools)
  qwenrt_warnings(${name})
endfunction()

qwenrt_tool(qwen-bench bench/main.cpp bench/measure.cpp bench/report.cpp)
qwenrt_tool(qwen-cli cli/answer.cpp cli/chat.cpp cli/constraint_flags.cpp cli/document_printer.cpp cli/each.cpp cli/job_name.cpp
  cli/job_progress.cpp cli/keyboard.cpp cli/line_editor.cpp cli/main.cpp cli/settings.cpp)
qwenrt_tool(qwen-embed embed/main.cpp)
qwenrt_tool(qwen-eval eval/main.cpp eval/scores.cpp)
qwenrt_tool(qwen-inspect inspect/local_models.cpp inspect/main.cpp inspect/reports.cpp)
qwenrt_tool(qwen-quantize quantize/main.cpp)
target_link_libraries(qwen-cli PRIVATE qwenrt_documents PkgConfig::libedit)
include(server/CMakeLists.txt)
if(QWENRT_BUILD_PYTHON)
  add_subdirectory(python)
endif()

# Not qwen-eval, which sums over every logit.
foreach(target qwenrt_tools qwenrt_documents qwenrt_server qwen-bench qwen-cli qwen-inspect qwen-server)
  qwenrt_optimize_lightly(${target})
endforeach()
