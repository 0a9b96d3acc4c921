target_sources(qwenrt_core PRIVATE
  drafter.cpp engine.cpp logprobs.cpp page_table.cpp request.cpp row_weights.cpp runner.cpp sampler.cpp scheduler.cpp)
