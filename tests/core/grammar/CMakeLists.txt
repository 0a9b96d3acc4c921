if(NOT QWENRT_XGRAMMAR)
  qwenrt_test(grammar SOURCES absent_test.cpp)
  return()
endif()
qwenrt_test(grammar SOURCES matcher_test.cpp)

add_executable(grammar-walk walk_main.cpp)
set_target_properties(grammar-walk PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_include_directories(grammar-walk PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(grammar-walk PRIVATE -O0)
target_link_libraries(grammar-walk PRIVATE qwenrt_internal)

# These run in the virtual environment that `tools/dev test` makes, and are skipped without it.
foreach(name notations schemas)
  add_test(NAME grammar_${name}
    COMMAND sh -c [[test -x "$0" || exit 77; exec "$0" -B "$1"]] ${PROJECT_BINARY_DIR}/server-tests/bin/python
            ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  set_tests_properties(grammar_${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT QWENRT_BUILD=${PROJECT_BINARY_DIR})
  qwenrt_label_for_sanitizers(grammar_${name})
endforeach()
