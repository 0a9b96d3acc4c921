target_sources(qwenrt_core PRIVATE
  drafter.cpp engine.cpp logprobs.cpp page_table.cpp reasoning_splitter.cpp reply.cpp request.cpp row_weights.cpp
  runner.cpp sampler.cpp scheduler.cpp stop_matcher.cpp tool_call_splitter.cpp)
