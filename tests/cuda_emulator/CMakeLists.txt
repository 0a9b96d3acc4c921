# Runs the CUDA backend's own sources on the CPU. It needs no CUDA toolkit.
# Its fibers are written for x86-64 Linux, and a sanitizer's build would spend minutes more on it.
string(REGEX MATCH sanitize= sanitized "${CMAKE_CXX_FLAGS}")
set(wanted OFF)
if(CMAKE_SYSTEM_NAME STREQUAL Linux AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND NOT sanitized)
  set(wanted ON)
endif()
option(QWENRT_CUDA_EMULATOR "Test the CUDA backend under emulation (x86-64 Linux only)" ${wanted})
if(NOT QWENRT_CUDA_EMULATOR)
  add_test(NAME cuda_emulated COMMAND sh -c "echo 'QWENRT_CUDA_EMULATOR is off.'; exit 77")
  set_tests_properties(cuda_emulated PROPERTIES SKIP_RETURN_CODE 77 LABELS cuda-emulated)
  return()
endif()

add_library(qwenrt_emulator STATIC
  block.cpp cublas.cpp execution.cpp fiber.cpp guarded_pages.cpp instructions.cpp machine.cpp memory.cpp streams.cpp)
target_include_directories(qwenrt_emulator PUBLIC
  include ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(qwenrt_emulator PUBLIC fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(qwenrt_emulator PUBLIC LINKER:--wrap=dlopen,--wrap=dlsym)
# AddressSanitizer does not know of the fibers' stacks.
target_compile_options(qwenrt_emulator PRIVATE -O1 -fno-sanitize=all)
set_source_files_properties(block.cpp cublas.cpp instructions.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fopenmp-simd;-fno-trapping-math")
# Without these, the tensor cores' sums are scalar and each fmaf() is a call.
file(STRINGS /proc/cpuinfo has_avx2 REGEX " fma .* avx2" LIMIT_COUNT 1)
if(has_avx2)
  set(vector_flags -mavx2 -mfma -ffp-contract=off)
endif()
target_compile_options(qwenrt_emulator PRIVATE ${vector_flags})
qwenrt_warnings(qwenrt_emulator)

# qwenrt_emulate(FILES ...): compiles .cu files as C++, within the calling directory.
# -iquote puts the stand-in for cuda/intrinsics.cuh before the real one.
function(qwenrt_emulate)
  set(options -xc++ -g1 -ffp-contract=off -fno-strict-aliasing -fno-math-errno -fcf-protection=none
      -Wno-unknown-pragmas -fno-sanitize=all -fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error
      -iquote${CMAKE_CURRENT_FUNCTION_LIST_DIR}/include)
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${options}")
endfunction()

get_property(sources GLOBAL PROPERTY QWENRT_CUDA_SOURCES)
add_library(qwenrt_cuda_emulated OBJECT ${sources}
  ${PROJECT_SOURCE_DIR}/src/cuda/footprint.cpp ${PROJECT_SOURCE_DIR}/src/cuda/tiled_matrix.cpp)
target_link_libraries(qwenrt_cuda_emulated PUBLIC qwenrt_emulator)
target_compile_options(qwenrt_cuda_emulated PRIVATE -O2 ${vector_flags})
target_compile_definitions(qwenrt_cuda_emulated PRIVATE _GLIBCXX_ASSERTIONS)
if(NOT sanitized)
  # The host code gets UBSan's checks in every build. As traps, they need no library.
  target_compile_options(qwenrt_cuda_emulated PRIVATE -fsanitize=undefined -fsanitize-undefined-trap-on-error)
endif()
list(FILTER sources INCLUDE REGEX "\\.cu$")
qwenrt_emulate(${sources})

# As qwenrt_internal, with the emulated backend in place of the real one.
add_library(qwenrt_internal_emulated STATIC)
target_link_libraries(qwenrt_internal_emulated
  PUBLIC qwenrt_cuda_emulated qwenrt_core qwenrt_reading qwenrt_cpu qwenrt_tokenizer qwenrt_xgrammar)

qwenrt_emulate(emulator_test.cpp)
qwenrt_test(cuda_emulator SOURCES emulator_test.cpp LIBRARIES qwenrt_emulator LABELS cuda-emulated)
