qwenrt_part(qwenrt_core backends.cpp candidates.cpp devices.cpp version.cpp)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS QWENRT_VERSION="${PROJECT_VERSION}")

# What qwenrt::hub has too.
qwenrt_part(qwenrt_reading formats/json_limits.cpp formats/json_tree.cpp platform/file.cpp)

add_subdirectory(engine)
add_subdirectory(formats)
add_subdirectory(model)
add_subdirectory(platform)
add_subdirectory(quantize)
set_source_files_properties(quantize/search.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Debug>:-O1>)
qwenrt_unite_folders(qwenrt_core)
