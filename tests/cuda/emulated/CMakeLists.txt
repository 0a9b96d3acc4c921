qwenrt_emulate(../probes.cu)
qwenrt_test(cuda_emulated SOURCES ../probes.cu machines_test.cpp steps_test.cpp testbed.cpp
  LIBRARIES qwenrt_cuda_tests qwenrt_internal_emulated LABELS cuda-emulated
  ARGUMENTS --filenames-as-tags "~[.]~[#operators_test]")
# In two halves, which can run side by side.
set_tests_properties(cuda_emulated PROPERTIES COST 100)
add_test(NAME cuda_emulated_operators COMMAND test_cuda_emulated --filenames-as-tags "[#operators_test]"
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests)
set_tests_properties(cuda_emulated_operators PROPERTIES LABELS cuda-emulated COST 100)
# A process looks for cuBLAS once.
add_test(NAME cuda_without_cublas COMMAND test_cuda_emulated [no-cublas] WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests)
set_tests_properties(cuda_without_cublas PROPERTIES LABELS cuda-emulated)
set_tests_properties(cuda_emulated cuda_without_cublas PROPERTIES
  ENVIRONMENT_MODIFICATION "QWENRT_DEVICE=unset:;CUDA_VISIBLE_DEVICES=unset:")

# Copies of real kernels, each with one mistake. The linker takes them, and leaves the originals in their archive.
qwenrt_test(cuda_mutants SOURCES mutants_test.cpp
  LIBRARIES qwenrt_operator_suite qwenrt_internal_emulated LABELS cuda-emulated)
function(qwenrt_mutant file old new)
  set(original ${PROJECT_SOURCE_DIR}/src/cuda/kernels/${file})
  set(mutant ${CMAKE_CURRENT_BINARY_DIR}/mutant_${file})
  add_custom_command(OUTPUT ${mutant} DEPENDS ${original} mutate.cmake VERBATIM
    COMMAND ${CMAKE_COMMAND} -DIN=${original} -DOUT=${mutant} -DOLD=${old} -DNEW=${new}
            -P ${CMAKE_CURRENT_SOURCE_DIR}/mutate.cmake)
  qwenrt_emulate(${mutant})
  target_sources(test_cuda_mutants PRIVATE ${mutant})
endfunction()
qwenrt_mutant(attention.cu "__syncthreads()" "")
qwenrt_mutant(decode_product.cu "weights.rows - 1" "weights.rows")
qwenrt_mutant(candidates.cu "block_runs * sizeof(RunSummary)" "block_runs")
qwenrt_mutant(tile_product.cu "taken_ / stages % 2" "0")
