find_package(CURL 7.87 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

qwenrt_part(qwenrt_hub_objects
  blob.cpp cache.cpp documents.cpp download.cpp files.cpp http.cpp inventory.cpp names.cpp preview.cpp remote.cpp
  selection.cpp settings.cpp url.cpp)
target_link_libraries(qwenrt_hub_objects PRIVATE CURL::libcurl OpenSSL::Crypto)
qwenrt_optimize_lightly(qwenrt_hub_objects)
qwenrt_library(qwenrt_hub hub qwenrt_hub_objects qwenrt_reading)
