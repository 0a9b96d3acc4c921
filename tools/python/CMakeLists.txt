find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind 3.1 CONFIG REQUIRED)

# With nanobind's own code in a package of its own, the stable ABI reaches back to Debian 12's Python.
nanobind_add_module(_native BACKEND_MODULE nanobind_backend STABLE_ABI_VERSION 3.11 NB_SUPPRESS_WARNINGS PROTECT_STACK
  conversions.cpp engine.cpp module.cpp waiting.cpp)
set_target_properties(qwenrt_tools PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(_native PRIVATE qwenrt_tools qwenrt::hub)
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
qwenrt_warnings(_native)
qwenrt_optimize_lightly(_native)

# The build's folder `python` serves as a PYTHONPATH.
set(package ${PROJECT_BINARY_DIR}/python/qwenrt)
file(MAKE_DIRECTORY ${package})
file(GLOB sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/qwenrt CONFIGURE_DEPENDS qwenrt/*.py qwenrt/*.pyi qwenrt/py.typed)
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/qwenrt/${source} ${package}/${source} SYMBOLIC)
endforeach()
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})

# A wheel has the module, the tools and the shared libraries, all inside the package. It cannot hold symbolic links.
if(SKBUILD)
  get_directory_property(tools DIRECTORY .. BUILDSYSTEM_TARGETS)
  list(FILTER tools INCLUDE REGEX ^qwen-)
  set_target_properties(qwenrt qwenrt_hub PROPERTIES VERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  set_target_properties(_native PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  set_target_properties(${tools} PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
  set_target_properties(_native ${tools} qwenrt qwenrt_hub PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS _native DESTINATION qwenrt)
  install(FILES _qwenrt_tools.py DESTINATION .)
  install(TARGETS ${tools} qwenrt qwenrt_hub RUNTIME DESTINATION qwenrt/bin LIBRARY DESTINATION qwenrt/lib NAMELINK_SKIP)
  install(FILES $<TARGET_PROPERTY:qwenrt_page,LICENSE_FILE> DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
  if(QWENRT_XGRAMMAR)
    install(FILES ${QWENRT_XGRAMMAR}/xgrammar-LICENSE DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
  endif()
endif()
