qwenrt_part(qwenrt_cpu
  attention_runner.cpp ceilings.cpp cpu_backend.cpp delta_net_runner.cpp dispatch.cpp executor.cpp experts_runner.cpp
  linear_runner.cpp packed_linear.cpp routing.cpp thread_pool.cpp isa/portable.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(tiers isa/avx2.cpp isa/avxvnni.cpp isa/avx512.cpp isa/avx512_bf16.cpp)
  target_sources(qwenrt_cpu PRIVATE ${tiers})
  # UBSan would take minutes to compile these. It checks the same kernels in the portable tier.
  set_source_files_properties(${tiers} PROPERTIES COMPILE_OPTIONS -fno-sanitize=undefined)
  # Unaligned, decoding gains or loses 4% by where the linker happens to put its loops.
  set_property(SOURCE ${tiers} APPEND PROPERTY COMPILE_OPTIONS -falign-functions=64 -falign-loops=64)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
  target_sources(qwenrt_cpu PRIVATE isa/neon.cpp)
  # These two passes of GCC's reorder the tiles' loads and products, until their sums spill or are copied.
  set_property(SOURCE isa/neon.cpp PROPERTY COMPILE_OPTIONS
    -O3 -fno-sanitize=undefined "$<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns;-fno-tree-ter>")
endif()
qwenrt_unite_folders(qwenrt_cpu)
# Unoptimized kernels are too slow even for tests.
target_compile_options(qwenrt_cpu PRIVATE $<$<CONFIG:Debug>:-O1>)
