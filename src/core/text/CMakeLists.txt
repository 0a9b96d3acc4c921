target_sources(qwenrt_core PRIVATE reasoning_splitter.cpp output_parser.cpp stop_matcher.cpp tool_call_splitter.cpp)
