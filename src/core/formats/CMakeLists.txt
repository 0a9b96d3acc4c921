target_sources(qwenrt_core PRIVATE
  bad_download.cpp checkpoint.cpp gguf.cpp gguf_shards.cpp ollama.cpp packed_weights.cpp packing.cpp safetensors.cpp
  fp8_weights.cpp go_template.cpp pooling.cpp settings.cpp stored_tensor.cpp text_file.cpp
  adapter.cpp peft_config.cpp)
target_link_libraries(qwenrt_core PRIVATE PkgConfig::pcre2)
