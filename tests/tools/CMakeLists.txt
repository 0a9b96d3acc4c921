foreach(name bench chat cli compare documents each embed eval faults inspect llama_flags lost_work model_files
             lora old_processors prefill_bar quantize sampling saved_files)
  qwenrt_python_test(tools_${name} test_${name}.py)
endforeach()
if(QWENRT_BUILD_HUB)
  qwenrt_python_test(tools_download test_download.py)
  qwenrt_python_test(tools_local_models test_local_models.py)
endif()
