target_sources(qwenrt_core PRIVATE
  encoder.cpp gguf_header.cpp gguf_tensors.cpp importance.cpp metadata.cpp pack_block.cpp quantize.cpp recipe.cpp
  search.cpp vocabulary_keys.cpp)
