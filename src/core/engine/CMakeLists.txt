target_sources(qwenrt_core PRIVATE
  async_engine.cpp cache_scope.cpp channel.cpp constraint.cpp draft_cost.cpp draft_model.cpp draft_odds.cpp drafter.cpp
  dry_penalty.cpp embedding.cpp engine.cpp generation.cpp mtp_source.cpp
  logit_adjuster.cpp logprobs.cpp ngram_drafter.cpp page_table.cpp pooled_inputs.cpp prompt.cpp request_table.cpp
  row_probabilities.cpp runner.cpp sampler.cpp sampler_chain.cpp sampling_options.cpp scheduler.cpp scoring.cpp
  state_table.cpp task.cpp)
