target_sources(qwenrt_core PRIVATE
  blocks.cpp prompt_streaming.cpp model.cpp mtp_block.cpp readout.cpp transformer.cpp
  config/config.cpp config/experts.cpp config/generation_defaults.cpp config/recommended_sampling.cpp config/rope.cpp
  config/adapters.cpp config/hybrid.cpp config/unimplemented.cpp
  weights/importance.cpp weights/key_outliers.cpp weights/recipe.cpp weights/stacking.cpp weights/tensor_table.cpp
  weights/backend_order.cpp weights/hybrid_tensors.cpp weights/reordering.cpp weights/weights.cpp
  weights/adapting.cpp weights/low_rank.cpp
  planning/decision.cpp planning/device_budgets.cpp planning/draft_plan.cpp planning/placement.cpp planning/planner.cpp
  loading/block_loader.cpp loading/loading.cpp loading/model_info.cpp loading/noise.cpp loading/self_check.cpp
  loading/experts_check.cpp loading/readings.cpp loading/readout_loader.cpp loading/text_loader.cpp)
