enable_language(C)

set(manual ${PROJECT_SOURCE_DIR}/docs/c.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${manual})
file(READ ${manual} page)
string(REGEX MATCH "```c\n([^`]*)```" example "${page}")
file(CONFIGURE OUTPUT c_example.c CONTENT "@CMAKE_MATCH_1@" @ONLY)

add_executable(c_example ${CMAKE_CURRENT_BINARY_DIR}/c_example.c)
add_executable(c_checks c_checks.c)
foreach(program c_example c_checks)
  # The C++ compiler links, as the archive and the sanitizers need.
  set_target_properties(${program} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF LINKER_LANGUAGE CXX
                                              RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_compile_options(${program} PRIVATE -pedantic -Wall -Wextra -Wstrict-prototypes -Werror)
  target_link_libraries(${program} PRIVATE qwenrt::qwenrt)
endforeach()
qwenrt_python_test(c_api test_c_api.py)
