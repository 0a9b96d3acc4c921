add_subdirectory(core)
add_subdirectory(core/c_api)
add_subdirectory(cpu)
add_subdirectory(cuda)
add_subdirectory(tokenizer)
qwenrt_library(qwenrt qwenrt
  qwenrt_core qwenrt_c_api qwenrt_reading qwenrt_cpu qwenrt_cuda qwenrt_tokenizer qwenrt_xgrammar)

if(QWENRT_BUILD_HUB)
  add_subdirectory(core/hub)
endif()
