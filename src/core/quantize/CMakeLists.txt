target_sources(qwenrt_core PRIVATE gguf_header.cpp gguf_tensors.cpp metadata.cpp output.cpp quantize.cpp vocabulary_keys.cpp)
