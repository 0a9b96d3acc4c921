target_sources(qwenrt_core PRIVATE utf8.cpp version.cpp)
