option(QWENRT_FUZZ "Build qwenrt-fuzz, which needs clang; tests/fuzz/run sets this" OFF)

add_library(fuzz_targets OBJECT document_target.cpp grammar_target.cpp harness.cpp http_promises.cpp model_targets.cpp
  options_target.cpp reply_target.cpp server_target.cpp text_targets.cpp)
target_include_directories(fuzz_targets PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(fuzz_targets PUBLIC qwenrt_internal qwenrt_documents qwenrt_server)

function(qwenrt_fuzz_program name)
  add_executable(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_link_libraries(${name} PRIVATE fuzz_targets)
endfunction()

qwenrt_fuzz_program(fuzz-replay replay.cpp)
qwenrt_python_test(fuzz_seeds test_seeds.py)

if(QWENRT_FUZZ)
  # The kernels are sanitized too, but their paths do not guide the search.
  foreach(guide qwenrt_core qwenrt_c_api qwenrt_reading qwenrt_tokenizer qwenrt_tools qwenrt_documents qwenrt_server
                fuzz_targets)
    target_compile_options(${guide} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
  # The targets run the portable tier, and sanitizing the others would double the time to build.
  file(GLOB unused_tiers ${PROJECT_SOURCE_DIR}/src/cpu/isa/avx*.cpp)
  set_property(SOURCE ${unused_tiers} TARGET_DIRECTORY qwenrt_cpu APPEND PROPERTY COMPILE_OPTIONS -O0 -g0 -fno-sanitize=all)
  qwenrt_fuzz_program(qwenrt-fuzz)
  target_link_options(qwenrt-fuzz PRIVATE -fsanitize=fuzzer)
else()
  target_compile_options(fuzz_targets PUBLIC -O0)
endif()
