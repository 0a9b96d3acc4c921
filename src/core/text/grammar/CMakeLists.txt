target_sources(qwenrt_core PRIVATE
  automaton.cpp character_set.cpp formats.cpp gbnf_reader.cpp gbnf_rules.cpp grammar.cpp json_rules.cpp json_objects.cpp keywords.cpp languages.cpp number_ranges.cpp
  pattern_scanner.cpp regex.cpp rules.cpp schema.cpp store.cpp time_limit.cpp tool_rules.cpp value_languages.cpp
  xml_arguments.cpp)

set(QWENRT_XGRAMMAR "" CACHE PATH "The folder that tools/build-xgrammar has filled")
if(NOT QWENRT_XGRAMMAR)
  message(STATUS "No xgrammar, so schemas, grammars and forced tool calls will be refused. "
                 "To have them, run tools/build-xgrammar FOLDER and set QWENRT_XGRAMMAR to FOLDER.")
  qwenrt_part(qwenrt_xgrammar xgrammar_absent.cpp)
elseif(EXISTS ${QWENRT_XGRAMMAR}/xgrammar.o)
  add_library(qwenrt_xgrammar OBJECT IMPORTED GLOBAL)
  set_target_properties(qwenrt_xgrammar PROPERTIES IMPORTED_OBJECTS ${QWENRT_XGRAMMAR}/xgrammar.o)
else()
  message(FATAL_ERROR "QWENRT_XGRAMMAR has no xgrammar.o; run tools/build-xgrammar ${QWENRT_XGRAMMAR}")
endif()
