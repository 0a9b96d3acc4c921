qwenrt_part(qwenrt_core)
foreach(folder base base/platform tensor backend formats devices text model quantize engine)
  add_subdirectory(${folder})
endforeach()
set_source_files_properties(base/version.cpp PROPERTIES COMPILE_DEFINITIONS QWENRT_VERSION="${PROJECT_VERSION}")
set_source_files_properties(tensor/search.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Debug>:-O1>)
qwenrt_unite_folders(qwenrt_core)

# What qwenrt::hub has too.
qwenrt_part(qwenrt_reading base/boundary.cpp base/json_tree.cpp base/platform/file.cpp)
