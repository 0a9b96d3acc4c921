target_sources(qwenrt_core PRIVATE candidates.cpp)
