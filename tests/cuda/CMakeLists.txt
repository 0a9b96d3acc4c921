# Written once and linked twice: over the emulator, and over the real runtime. They include no CUDA header.
add_library(qwenrt_cuda_tests OBJECT EXCLUDE_FROM_ALL
  borrowing_test.cpp experts_test.cpp hybrids_test.cpp instructions_test.cpp models_test.cpp operators_test.cpp)
target_link_libraries(qwenrt_cuda_tests PUBLIC qwenrt_test_main qwenrt_operator_suite)

if(TARGET qwenrt_emulator)
  # One file cannot have two languages in one directory.
  add_subdirectory(emulated)
endif()

if(QWENRT_HAS_CUDA)
  add_library(qwenrt_probes OBJECT probes.cu)
  target_link_libraries(qwenrt_probes PRIVATE qwenrt_operator_suite)
  qwenrt_cuda_settings(qwenrt_probes)
  qwenrt_test(cuda SOURCES real_testbed.cpp LIBRARIES qwenrt_cuda_tests qwenrt_probes qwenrt_internal LABELS cuda)
else()
  add_test(NAME cuda COMMAND sh -c "echo 'This build has no CUDA backend.'; exit 77")
  set_tests_properties(cuda PROPERTIES SKIP_RETURN_CODE 77 LABELS cuda)
endif()

add_subdirectory(check)
