target_sources(qwenrt_core PRIVATE reasoning_splitter.cpp reply.cpp stop_matcher.cpp tool_call_splitter.cpp)
