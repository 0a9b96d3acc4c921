target_sources(qwenrt_core PRIVATE
  cache_scope.cpp drafter.cpp engine.cpp generation.cpp logprobs.cpp ngram_drafter.cpp page_table.cpp request_table.cpp
  row_probabilities.cpp runner.cpp sampler.cpp scheduler.cpp scoring.cpp task.cpp)
