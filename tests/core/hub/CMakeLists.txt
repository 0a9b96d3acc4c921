add_executable(hub_download hub_download.cpp)
set_target_properties(hub_download PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(hub_download PRIVATE qwenrt::hub Threads::Threads)
target_compile_options(hub_download PRIVATE -O0)

add_executable(hub_allocation_failure hub_allocation_failure.cpp)
set_target_properties(hub_allocation_failure PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(hub_allocation_failure PRIVATE qwenrt::hub qwenrt_allocations)

qwenrt_python_test(hub_cache test_hub_cache.py)
qwenrt_python_test(hub_network test_hub_network.py)
qwenrt_python_test(hub_faults test_hub_faults.py)
qwenrt_test(hub_token SOURCES token_test.cpp LIBRARIES qwenrt_hub_static)
target_include_directories(test_hub_token PRIVATE ${PROJECT_SOURCE_DIR}/src)
