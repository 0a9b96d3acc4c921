qwenrt_part(qwenrt_core backends.cpp candidates.cpp devices.cpp version.cpp)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS QWENRT_VERSION="${PROJECT_VERSION}")

add_subdirectory(engine)
add_subdirectory(formats)
add_subdirectory(model)
add_subdirectory(platform)
add_subdirectory(quantize)
