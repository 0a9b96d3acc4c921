# Programs that link this also link qwenrt_core, with whichever backends they test.
add_library(qwenrt_operator_suite STATIC
  delta_net.cpp harness.cpp random_data.cpp reference.cpp suite_attention.cpp suite_delta_net.cpp suite_experts.cpp
  suite_identity.cpp suite_linear.cpp suite_outliers.cpp suite_rows.cpp)
target_include_directories(qwenrt_operator_suite PUBLIC
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(qwenrt_operator_suite PUBLIC fmt::fmt PRIVATE Eigen3::Eigen)
target_compile_options(qwenrt_operator_suite PRIVATE -O1)
set_source_files_properties(reference.cpp PROPERTIES COMPILE_OPTIONS -O2)
qwenrt_warnings(qwenrt_operator_suite)
# The oracle is not under test, and Eigen with sanitizers takes minutes to compile and to run.
target_compile_options(qwenrt_operator_suite PRIVATE -fno-sanitize=all)
