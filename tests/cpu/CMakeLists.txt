qwenrt_test(cpu_threads SOURCES threads_test.cpp)
target_link_options(test_cpu_threads PRIVATE LINKER:--wrap=sched_yield)
qwenrt_race_test(cpu_threads)

qwenrt_test(cpu_portable SOURCES operators_test.cpp LIBRARIES qwenrt_operator_suite qwenrt_internal)
set_tests_properties(cpu_portable PROPERTIES ENVIRONMENT QWENRT_TEST_TIER=portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(tiers avx2 avxvnni avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
  set(tiers neon)
endif()

# The AVX-512 and NEON tiers in plain C++, for machines that lack them. Sanitizers would take minutes over these.
if(avx512 IN_LIST tiers AND NOT CMAKE_CXX_FLAGS MATCHES sanitize=)
  find_path(SIMDE_INCLUDE_DIR simde/x86/avx512.h REQUIRED)
  qwenrt_part(qwenrt_avx512_simde
    ${PROJECT_SOURCE_DIR}/src/cpu/isa/avx512.cpp ${PROJECT_SOURCE_DIR}/src/cpu/isa/avx512_bf16.cpp)
  target_include_directories(qwenrt_avx512_simde SYSTEM BEFORE PRIVATE simde ${SIMDE_INCLUDE_DIR})
  target_compile_definitions(qwenrt_avx512_simde PRIVATE
    avx512_kernels=simulated_avx512_kernels avx512_bf16_product=simulated_avx512_bf16_product
    has_spare_adders=simulated_spare_adders)
  target_compile_options(qwenrt_avx512_simde PRIVATE -Og -Wno-psabi)
  set_target_properties(qwenrt_avx512_simde PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)

  qwenrt_part(qwenrt_neon_simulated ${PROJECT_SOURCE_DIR}/src/cpu/isa/neon.cpp)
  target_include_directories(qwenrt_neon_simulated SYSTEM BEFORE PRIVATE simde)
  target_compile_options(qwenrt_neon_simulated PRIVATE -Og)
  set_target_properties(qwenrt_neon_simulated PROPERTIES UNITY_BUILD OFF)

  target_link_libraries(test_cpu_portable PRIVATE qwenrt_avx512_simde qwenrt_neon_simulated)
  target_compile_definitions(test_cpu_portable PRIVATE QWENRT_HAS_SIMDE_TIER)
  list(APPEND tiers avx512-simde neon-simulated)
endif()

# One run for each tier, so that a tier which the machine lacks shows as skipped.
foreach(tier IN LISTS tiers)
  add_test(NAME cpu_${tier} COMMAND test_cpu_portable)
  set_tests_properties(cpu_${tier} PROPERTIES ENVIRONMENT QWENRT_TEST_TIER=${tier} SKIP_RETURN_CODE 77)
endforeach()

# An emulator can also be a core without dot products, on which the same binary must choose the portable tier.
if(neon IN_LIST tiers AND CMAKE_CROSSCOMPILING_EMULATOR)
  add_test(NAME cpu_armv8_0 COMMAND test_cpu_portable)
  set_tests_properties(cpu_armv8_0 PROPERTIES ENVIRONMENT "QEMU_CPU=cortex-a72;QWENRT_TEST_BEST_TIER=portable")
  set_property(TEST cpu_neon PROPERTY SKIP_RETURN_CODE)
  set_property(TEST cpu_neon APPEND PROPERTY ENVIRONMENT QEMU_CPU=cortex-a76 QWENRT_TEST_BEST_TIER=neon)
endif()
