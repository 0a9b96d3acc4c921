target_sources(qwenrt_core PRIVATE backends.cpp devices.cpp)
