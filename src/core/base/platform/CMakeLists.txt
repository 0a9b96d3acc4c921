target_sources(qwenrt_core PRIVATE cgroup.cpp host.cpp new_file.cpp pages.cpp processors.cpp)
