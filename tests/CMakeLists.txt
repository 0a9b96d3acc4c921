find_package(Catch2 REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

# The whole library with its internal symbols within reach.
add_library(qwenrt_internal STATIC)
target_link_libraries(qwenrt_internal
  PUBLIC qwenrt_core qwenrt_c_api qwenrt_reading qwenrt_cpu qwenrt_cuda qwenrt_tokenizer qwenrt_xgrammar)

# Compiling test code takes longer than running it, so it is not optimized.
add_library(qwenrt_test_main STATIC support/main.cpp)
target_include_directories(qwenrt_test_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(qwenrt_test_main PUBLIC Catch2::Catch2)
target_compile_options(qwenrt_test_main PUBLIC -O0 PRIVATE -g0 -fno-sanitize=all)

# Replaces operator new in a program that links it.
add_library(qwenrt_allocations OBJECT support/allocations.cpp)
target_link_libraries(qwenrt_allocations PUBLIC qwenrt_test_main fmt::fmt)
target_link_options(qwenrt_allocations INTERFACE LINKER:--wrap=mmap,--wrap=munmap)

# The programs that ThreadSanitizer runs.
add_custom_target(qwenrt_threaded_tests)

# qwenrt_test(NAME SOURCES ... [LIBRARIES ...] [LABELS ...] [ARGUMENTS ...]): a Catch2 program.
# Exit status 77 means skipped.
function(qwenrt_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;LABELS;ARGUMENTS")
  if(NOT arg_LIBRARIES)
    set(arg_LIBRARIES qwenrt_internal)
  endif()
  add_executable(test_${name} ${arg_SOURCES})
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_link_libraries(test_${name} PRIVATE qwenrt_test_main ${arg_LIBRARIES})
  add_test(NAME ${name} COMMAND test_${name} ${arg_ARGUMENTS} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests)
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 LABELS "${arg_LABELS}")
endfunction()

# qwenrt_race_test(NAME [FILTER]): the cases of a qwenrt_test that ThreadSanitizer runs. [#FILE] stands for a file's.
function(qwenrt_race_test name)
  if(CMAKE_CXX_FLAGS MATCHES "sanitize=thread")
    add_dependencies(qwenrt_threaded_tests test_${name})
    add_test(NAME ${name}_races COMMAND test_${name} --filenames-as-tags ${ARGN}
             WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests)
    set_tests_properties(${name}_races PROPERTIES LABELS threads)
  endif()
endfunction()

# qwenrt_slow_cases(NAME): the [slow] cases of a qwenrt_test whose ARGUMENTS leave them out. CI's sanitizers skip them.
function(qwenrt_slow_cases name)
  add_test(NAME ${name}_slow COMMAND test_${name} "[slow]" WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests)
  set_tests_properties(${name}_slow PROPERTIES LABELS not-sanitized)
endfunction()

# Of the Python tests, CI's sanitizers run only these.
function(qwenrt_label_for_sanitizers name)
  if(NOT name MATCHES "^(c_api|fuzz_seeds|hub_cache|server_api|server_replies|tools_cli|tools_documents)$")
    set_property(TEST ${name} APPEND PROPERTY LABELS not-sanitized)
  endif()
endfunction()

# qwenrt_python_test(NAME FILE): a unittest file that needs only the standard library.
function(qwenrt_python_test name file)
  add_test(NAME ${name} COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/${file}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests)
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77
    ENVIRONMENT "QWENRT_BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_SOURCE_DIR}/tests")
  qwenrt_label_for_sanitizers(${name})
endfunction()

qwenrt_python_test(docs test_docs.py)
qwenrt_python_test(layers test_layers.py)

add_subdirectory(reference)
add_subdirectory(core/engine)
add_subdirectory(core/formats)
add_subdirectory(core/grammar)
add_subdirectory(core/model)
add_subdirectory(core/quantize)
add_subdirectory(cpu)
add_subdirectory(cuda_emulator)
add_subdirectory(cuda)
add_subdirectory(tokenizer)
if(QWENRT_BUILD_HUB)
  add_subdirectory(core/hub)
endif()
if(QWENRT_BUILD_TOOLS)
  add_subdirectory(tools)
  add_subdirectory(server)
  add_subdirectory(fuzz)
  add_subdirectory(consumer)
  add_subdirectory(core/c_api)
endif()
if(QWENRT_BUILD_PYTHON)
  add_subdirectory(python)
endif()
