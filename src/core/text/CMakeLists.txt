target_sources(qwenrt_core PRIVATE
  grammar_matcher.cpp json_call_reader.cpp json_repairer.cpp line_limits.cpp output_parser.cpp
  reasoning_splitter.cpp stop_matcher.cpp
  tool_call_splitter.cpp tool_schemas.cpp trailing_calls.cpp untagged_calls.cpp xml_call_reader.cpp)
add_subdirectory(grammar)
