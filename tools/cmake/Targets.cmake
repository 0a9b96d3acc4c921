# Settings that all of the project's targets share.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

# BUILD_SHARED_LIBS is read and never set, since it would change every other library of a parent project.
if(DEFINED BUILD_SHARED_LIBS)
  set(qwenrt_shared ${BUILD_SHARED_LIBS})
else()
  set(qwenrt_shared ${PROJECT_IS_TOP_LEVEL})
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

# Older clang destroys temporaries too late in a call that has a consteval argument, and within a switch even those that
# were never made.
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 17)
  add_compile_definitions($<$<COMPILE_LANGUAGE:CXX>:FMT_CONSTEVAL=>)
endif()

function(qwenrt_warnings target)
  set(flags -Wall -Wextra -Wshadow -Wno-missing-field-initializers $<$<BOOL:${QWENRT_WERROR}>:-Werror>)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
endfunction()

# For code that mostly waits, for a model or the network. Full optimization would only lengthen the build.
function(qwenrt_optimize_lightly target)
  target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
endfunction()

# One part of libqwenrt. Parts are object libraries, so that tests can reach what the library hides.
function(qwenrt_part target)
  add_library(${target} OBJECT ${ARGN})
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${target} PUBLIC fmt::fmt Threads::Threads nlohmann_json::nlohmann_json)
  # Identical results need every fused multiply-add to be one that the source spells out.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off>)
  # A parent project that names no build type would get unoptimized kernels.
  target_compile_options(${target} PRIVATE $<$<CONFIG:>:-O3>)
  qwenrt_warnings(${target})
endfunction()

# Where CMAKE_UNITY_BUILD is on, each of the target's folders becomes one translation unit, which compiles several
# times as fast. Files with target regions stay apart.
function(qwenrt_unite_folders target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources EXCLUDE REGEX "isa/|tensor/search.cpp")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# A public library made of parts: `target`, also called qwenrt::`name`. Where that is shared, the same objects make
# an archive too. `target`_static and qwenrt::`name`_static always name the archive.
function(qwenrt_library target name)
  if(qwenrt_shared)
    set(archive ${target}_static)
    set(exports ${PROJECT_SOURCE_DIR}/tools/cmake/exports.map)
    add_library(${target} SHARED)
    # Before 1.0, each minor version is a new ABI.
    set_target_properties(${target} PROPERTIES
      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} LINK_DEPENDS ${exports})
    target_link_options(${target} PRIVATE LINKER:--version-script=${exports})
    add_library(${archive} STATIC)
    set_target_properties(${archive} PROPERTIES EXPORT_NAME ${name}_static)
  else()
    set(archive ${target})
    add_library(${target} STATIC)
    add_library(${target}_static ALIAS ${target})
  endif()
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  add_library(qwenrt::${name} ALIAS ${target})
  add_library(qwenrt::${name}_static ALIAS ${archive})

  set(libraries ${target} ${archive})
  list(REMOVE_DUPLICATES libraries)
  foreach(library IN LISTS libraries)
    set_target_properties(${library} PROPERTIES
      OUTPUT_NAME ${target} LINKER_LANGUAGE CXX
      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
    target_compile_features(${library} PUBLIC cxx_std_20)
    target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    foreach(part IN LISTS ARGN)
      target_link_libraries(${library} PRIVATE $<BUILD_INTERFACE:${part}>)
    endforeach()
  endforeach()
endfunction()
