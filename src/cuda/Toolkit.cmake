# Finds nvcc. Included at the top level, because CMake wants a language enabled above every target that links it.
# Sets QWENRT_HAS_CUDA and, if that is true, defines qwenrt_cuda_settings().

set(QWENRT_CUDA AUTO CACHE STRING "Build the CUDA backend: AUTO (if nvcc 12 or later is found), ON or OFF")
set(QWENRT_CUDA_ARCHITECTURES native CACHE STRING "GPUs to compile for: native, all, or a list such as 75;86")
set(QWENRT_HAS_CUDA OFF)
if(NOT QWENRT_CUDA)
  return()
endif()

# nvcc is often off the PATH, and often too old for C++20 or for the host's compiler, so it is tried first.
function(qwenrt_find_nvcc)
  set(names nvcc)
  if(DEFINED ENV{CUDACXX})
    set(names $ENV{CUDACXX})
  endif()
  find_program(qwenrt_nvcc NAMES ${names} HINTS ${CUDAToolkit_ROOT} ENV CUDA_PATH PATHS /usr/local/cuda /opt/cuda
               PATH_SUFFIXES bin NO_CACHE)
  if(NOT qwenrt_nvcc)
    return()
  endif()
  set(command ${qwenrt_nvcc} -std=c++20 -c probe.cu)
  if(DEFINED ENV{CUDAHOSTCXX})
    list(APPEND command -ccbin $ENV{CUDAHOSTCXX})
  elseif(CMAKE_CUDA_HOST_COMPILER)
    list(APPEND command -ccbin ${CMAKE_CUDA_HOST_COMPILER})
  endif()
  file(WRITE ${PROJECT_BINARY_DIR}/CMakeFiles/probe.cu "#include <span>\n")
  execute_process(COMMAND ${command} WORKING_DIRECTORY ${PROJECT_BINARY_DIR}/CMakeFiles
                  RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(status EQUAL 0)
    set(CMAKE_CUDA_COMPILER ${qwenrt_nvcc} CACHE FILEPATH "nvcc" FORCE)
  else()
    message(WARNING "${qwenrt_nvcc} cannot compile C++20. CUDACXX chooses another nvcc, and CUDAHOSTCXX its host "
                    "compiler.\n${output}")
  endif()
endfunction()

if(NOT CMAKE_CUDA_COMPILER)
  qwenrt_find_nvcc()
endif()
if(NOT CMAKE_CUDA_COMPILER)
  if(NOT QWENRT_CUDA MATCHES "^(AUTO|auto)$")
    message(FATAL_ERROR "QWENRT_CUDA is ${QWENRT_CUDA}, but there is no working nvcc 12 or later. "
                        "Install the CUDA toolkit, or name its nvcc in the variable CUDACXX.")
  endif()
  message(STATUS "qwenrt: building without CUDA, as there is no working nvcc 12 or later")
  return()
endif()

# Targets link CUDA::cudart_static by name.
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)
find_package(CUDAToolkit 12 REQUIRED)
set(QWENRT_HAS_CUDA ON)

# CMake 3.25.1 knows no C++20 flag for nvcc.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
list(APPEND CMAKE_CUDA_COMPILE_FEATURES cuda_std_20)
set(CMAKE_CUDA_STANDARD 20)

# Machine code for each architecture, and PTX that the driver can translate for later ones.
function(qwenrt_cuda_architectures result)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[0-9]+" known "${known}")
  set(wanted ${QWENRT_CUDA_ARCHITECTURES})
  if(wanted STREQUAL all)
    set(wanted 75 80 86 89 90 120)
  elseif(wanted STREQUAL native)
    string(REGEX MATCHALL "[0-9]+" wanted "${CMAKE_CUDA_ARCHITECTURES_NATIVE}")
  endif()

  set(chosen)
  foreach(architecture IN LISTS wanted)
    # dp4a came with sm_61.
    if(architecture IN_LIST known AND architecture GREATER_EQUAL 61)
      list(APPEND chosen ${architecture})
    elseif(NOT QWENRT_CUDA_ARCHITECTURES MATCHES "^(all|native)$")
      message(FATAL_ERROR "QWENRT_CUDA_ARCHITECTURES names ${architecture}. Choose from 61 up among: ${known}")
    endif()
  endforeach()
  if(NOT chosen)
    # With sm_75's code alone, a new GPU would run as an old one.
    set(chosen 75 80)
  endif()

  # The PTX of sm_120 would not serve sm_100, so it is that of the newest architecture up to sm_90.
  list(REMOVE_DUPLICATES chosen)
  list(SORT chosen COMPARE NATURAL)
  list(GET chosen 0 with_ptx)
  foreach(architecture IN LISTS chosen)
    if(architecture LESS_EQUAL 90)
      set(with_ptx ${architecture})
    endif()
  endforeach()
  list(TRANSFORM chosen APPEND -real)
  list(TRANSFORM chosen REPLACE "^${with_ptx}-real$" ${with_ptx})
  set(${result} ${chosen} PARENT_SCOPE)
endfunction()

qwenrt_cuda_architectures(CMAKE_CUDA_ARCHITECTURES)
message(STATUS "qwenrt: CUDA ${CMAKE_CUDA_COMPILER_VERSION} for ${CMAKE_CUDA_ARCHITECTURES}")

function(qwenrt_cuda_settings target)
  # Without -fmad=false, two instances of one template could round differently.
  set(flags -fmad=false --expt-relaxed-constexpr -Xptxas=--warn-on-spills)
  # "Never referenced": an architecture leaves the kernels of other tiers empty.
  list(APPEND flags --diag-suppress=177)
  if(QWENRT_WERROR)
    list(APPEND flags --Werror=all-warnings)
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
endfunction()
