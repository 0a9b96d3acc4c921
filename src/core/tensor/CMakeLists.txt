target_sources(qwenrt_core PRIVATE encoder.cpp grids.cpp pack_block.cpp quant_blocks.cpp search.cpp strips.cpp)
