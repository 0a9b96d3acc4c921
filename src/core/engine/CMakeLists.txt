target_sources(qwenrt_core PRIVATE
  ngram_drafter.cpp cache_scope.cpp engine.cpp logprobs.cpp page_table.cpp generation.cpp row_probabilities.cpp runner.cpp sampler.cpp scheduler.cpp)
