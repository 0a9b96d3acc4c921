qwenrt_part(qwenrt_cuda footprint.cpp tiled_matrix.cpp)

# What a build with nvcc has in place of absent.cpp. The emulator compiles the same files with the C++ compiler.
set(sources
  attention.cpp blas.cpp borrowed.cpp candidate_finder.cpp cuda_backend.cpp delta_net.cpp executor.cpp experts.cpp
  graph.cpp hardware.cpp lowering.cpp matrices.cpp packed_matrix.cpp products.cpp runtime.cpp step.cpp tile_products.cpp
  weights.cpp
  kernels/around_tiles.cu kernels/attention.cu kernels/batch_product.cu kernels/candidates.cu kernels/decode_product.cu
  kernels/delta_net.cu kernels/fused_attention.cu kernels/page_transfer.cu kernels/prompt_product.cu kernels/repack.cu
  kernels/rope.cu kernels/routing.cu kernels/rows.cu kernels/tile_product.cu)
list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set_property(GLOBAL PROPERTY QWENRT_CUDA_SOURCES ${sources})

if(NOT QWENRT_HAS_CUDA)
  target_sources(qwenrt_cuda PRIVATE absent.cpp)
  return()
endif()

target_sources(qwenrt_cuda PRIVATE ${sources})
# Kernels keep their private names apart.
list(FILTER sources INCLUDE REGEX "\\.cu$")
set_source_files_properties(${sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# The static runtime opens the driver by itself, so that the binary also starts where there is none.
target_link_libraries(qwenrt_cuda PUBLIC CUDA::cudart_static ${CMAKE_DL_LIBS})
set_source_files_properties(blas.cpp PROPERTIES
  COMPILE_DEFINITIONS QWENRT_TOOLKIT_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}")
set_target_properties(qwenrt_cuda PROPERTIES CUDA_VISIBILITY_PRESET hidden)
qwenrt_cuda_settings(qwenrt_cuda)
