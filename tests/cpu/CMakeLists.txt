qwenrt_test(cpu_threads SOURCES threads_test.cpp)
target_link_options(test_cpu_threads PRIVATE LINKER:--wrap=sched_yield)
qwenrt_race_test(cpu_threads)

qwenrt_test(cpu_portable SOURCES operators_test.cpp LIBRARIES qwenrt_operator_suite qwenrt_internal)
set_tests_properties(cpu_portable PROPERTIES ENVIRONMENT QWENRT_TEST_TIER=portable)
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  return()
endif()

set(tiers avx2 avxvnni avx512)

# The AVX-512 tier once more, in plain C++, for machines that lack it. Sanitizers would take minutes over it.
if(NOT CMAKE_CXX_FLAGS MATCHES sanitize=)
  find_path(SIMDE_INCLUDE_DIR simde/x86/avx512.h REQUIRED)
  qwenrt_part(qwenrt_avx512_simde
    ${PROJECT_SOURCE_DIR}/src/cpu/isa/avx512.cpp ${PROJECT_SOURCE_DIR}/src/cpu/isa/avx512_bf16.cpp)
  target_include_directories(qwenrt_avx512_simde SYSTEM BEFORE PRIVATE simde ${SIMDE_INCLUDE_DIR})
  target_compile_definitions(qwenrt_avx512_simde PRIVATE
    avx512_kernels=simulated_avx512_kernels avx512_bf16_product=simulated_avx512_bf16_product
    has_spare_adders=simulated_spare_adders)
  target_compile_options(qwenrt_avx512_simde PRIVATE -Og -Wno-psabi)
  set_target_properties(qwenrt_avx512_simde PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)
  target_link_libraries(test_cpu_portable PRIVATE qwenrt_avx512_simde)
  target_compile_definitions(test_cpu_portable PRIVATE QWENRT_HAS_SIMDE_TIER)
  list(APPEND tiers avx512-simde)
endif()

# One run for each tier, so that a tier which the machine lacks shows as skipped.
foreach(tier IN LISTS tiers)
  add_test(NAME cpu_${tier} COMMAND test_cpu_portable)
  set_tests_properties(cpu_${tier} PROPERTIES ENVIRONMENT QWENRT_TEST_TIER=${tier} SKIP_RETURN_CODE 77)
endforeach()
