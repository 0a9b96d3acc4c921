foreach(name bench chat cli compare documents each embed eval faults inspect lost_work model_files old_processors
             lora prefill_bar quantize sampling saved_files)
  qwenrt_python_test(tools_${name} test_${name}.py)
endforeach()
if(QWENRT_BUILD_HUB)
  qwenrt_python_test(tools_download test_download.py)
endif()
