# What tools/gpu-check runs besides the tests.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

add_executable(shape_model shape_model.cpp)
target_link_libraries(shape_model PRIVATE qwenrt_operator_suite qwenrt_internal)
target_compile_options(shape_model PRIVATE -O1)

if(QWENRT_HAS_CUDA AND TARGET CUDA::cublas AND TARGET qwen-bench)
  add_executable(gpu_limits gpu_limits.cpp)
  target_include_directories(gpu_limits PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(gpu_limits PRIVATE CUDA::cudart_static CUDA::cublas fmt::fmt)
  add_custom_target(gpu_check_programs)
  add_dependencies(gpu_check_programs gpu_limits shape_model test_cuda qwen-bench qwen-eval qwen-inspect)
endif()

qwenrt_python_test(gpu_check test_gpu_check.py)
