qwenrt_test(engine_parts SOURCES test_drafting.cpp test_paging.cpp test_sampler_order.cpp test_sampling.cpp
            test_states.cpp test_streaming.cpp test_tool_calls.cpp ARGUMENTS "~[.]~[slow]")
qwenrt_slow_cases(engine_parts)
qwenrt_test(engine SOURCES test_async_engine.cpp test_draft_model.cpp test_embedding.cpp test_engine.cpp
            test_hybrids.cpp test_isolation.cpp test_mtp.cpp test_replies.cpp test_speculation.cpp test_whole_model.cpp)
if(QWENRT_XGRAMMAR)
  target_sources(test_engine PRIVATE test_constraints.cpp)
endif()
qwenrt_test(faults SOURCES test_disturbances.cpp test_hosts.cpp test_allocation_failure.cpp
            LIBRARIES qwenrt_internal qwenrt_allocations LABELS not-sanitized)
# The other files would take minutes there.
qwenrt_race_test(engine "[#test_engine],[#test_async_engine]")
qwenrt_race_test(faults "[#test_hosts]")

if(QWENRT_BUILD_TOOLS AND QWENRT_BUILD_HUB)
  qwenrt_python_test(real_model test_real_model.py)
  set_tests_properties(real_model PROPERTIES LABELS network)
endif()

# The manual's examples must compile: all else on the page becomes a comment.
add_library(qwenrt_api_examples OBJECT)
foreach(name api embeddings)
  set(manual ${PROJECT_SOURCE_DIR}/docs/${name}.md)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${manual})
  file(READ ${manual} page)
  string(REPLACE "```cpp" "*/" page "${page}")
  string(REGEX REPLACE "\n}\n```" "\n}\n/*" page "${page}")
  file(CONFIGURE OUTPUT ${name}_examples.cpp CONTENT "/*@page@*/\n" @ONLY)
  target_sources(qwenrt_api_examples PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name}_examples.cpp)
endforeach()
target_include_directories(qwenrt_api_examples PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_options(qwenrt_api_examples PRIVATE -O0)
