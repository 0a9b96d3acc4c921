# What `cmake --install` puts in place: headers, libraries, tools, the CMake package and pkg-config files.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/qwenrt)
set(staging ${PROJECT_BINARY_DIR}/package)

# All that is installed, without the tests.
add_custom_target(qwenrt_installed)

# One RPATH serves before and after installing. CMake would otherwise pad the build's with empty entries, and those
# make the loader take libraries from whatever folder the user is in.
function(qwenrt_mark_installed)
  add_dependencies(qwenrt_installed ${ARGN})
  set_target_properties(${ARGN} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()

# The files find their prefix from where they lie, so that an unpacked tarball works anywhere.
function(qwenrt_install_pkg_config pc_name pc_libs pc_private_libs)
  set(here ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
  file(RELATIVE_PATH pc_includedir ${here} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/qwenrt.pc.in ${staging}/${pc_name}.pc @ONLY)
  install(FILES ${staging}/${pc_name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

# What the archive needs linked after it is given twice: as TARGETS for CMake, and as FLAGS for pkg-config.
function(qwenrt_install_library target pc_name)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "TARGETS;FLAGS")
  set(libraries ${target})
  if(qwenrt_shared)
    list(APPEND libraries ${target}_static)
  endif()
  list(GET libraries -1 archive)
  foreach(dependency IN LISTS arg_TARGETS)
    set_property(TARGET ${archive} APPEND PROPERTY INTERFACE_LINK_LIBRARIES $<INSTALL_INTERFACE:${dependency}>)
  endforeach()
  qwenrt_mark_installed(${libraries})
  install(TARGETS ${libraries} EXPORT qwenrt INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

  list(JOIN arg_FLAGS " " flags)
  set(static_libs "\${libdir}/lib${target}.a ${flags}")
  qwenrt_install_pkg_config(${pc_name}-static "${static_libs}" "")
  if(qwenrt_shared)
    qwenrt_install_pkg_config(${pc_name} "-L\${libdir} -l${target}" "${flags}")
  else()
    qwenrt_install_pkg_config(${pc_name} "${static_libs}" "")
  endif()
endfunction()

# The CUDA runtime travels with the archive: it must match the nvcc that built it, and a user needs no toolkit.
set(cuda_targets)
set(cuda_flags)
if(QWENRT_HAS_CUDA)
  file(REAL_PATH ${CUDA_cudart_static_LIBRARY} cudart)
  install(FILES ${cudart} DESTINATION ${CMAKE_INSTALL_LIBDIR}/qwenrt RENAME libcudart_static.a)
  set(cuda_targets $<INSTALL_PREFIX>/${CMAKE_INSTALL_LIBDIR}/qwenrt/libcudart_static.a ${CMAKE_DL_LIBS} rt)
  set(cuda_flags "\${libdir}/qwenrt/libcudart_static.a" -ldl -lrt)
endif()

qwenrt_install_library(qwenrt qwenrt
  TARGETS fmt::fmt PkgConfig::qwenrt_text ${cuda_targets} Threads::Threads
  FLAGS -lfmt -lpcre2-8 -lsentencepiece -lutf8proc ${cuda_flags} -pthread)
if(QWENRT_BUILD_HUB)
  qwenrt_install_library(qwenrt_hub qwenrt-hub
    TARGETS fmt::fmt CURL::libcurl OpenSSL::Crypto Threads::Threads
    FLAGS -lfmt -lcurl -lcrypto -pthread)
  install(DIRECTORY include/ TYPE INCLUDE)
else()
  install(DIRECTORY include/ TYPE INCLUDE PATTERN hub.h EXCLUDE)
endif()
if(QWENRT_BUILD_TOOLS)
  get_directory_property(tools DIRECTORY tools BUILDSYSTEM_TARGETS)
  list(FILTER tools INCLUDE REGEX ^qwen-)
  install(TARGETS ${tools})
  install(FILES $<TARGET_PROPERTY:qwenrt_page,LICENSE_FILE> TYPE DOC)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  qwenrt_mark_installed(${tools})
  set_property(TARGET ${tools} APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../lib" "$ORIGIN/${bin_to_lib}")
endif()
install(FILES LICENSE README.md CHANGELOG.md TYPE DOC)
if(QWENRT_XGRAMMAR)
  install(FILES ${QWENRT_XGRAMMAR}/xgrammar-LICENSE TYPE DOC)
endif()
install(DIRECTORY docs TYPE DOC)

install(EXPORT qwenrt NAMESPACE qwenrt:: FILE qwenrt-targets.cmake DESTINATION ${package_dir})
write_basic_package_version_file(${staging}/qwenrt-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/qwenrt-config.cmake ${staging}/qwenrt-config-version.cmake
        DESTINATION ${package_dir})
