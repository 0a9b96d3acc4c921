target_sources(qwenrt_core PRIVATE
  config.cpp importance.cpp key_outliers.cpp lending.cpp loading.cpp device_budgets.cpp model.cpp model_info.cpp noise.cpp placement.cpp planner.cpp
  recipe.cpp recommended_sampling.cpp rope.cpp self_check.cpp block_loader.cpp blocks.cpp decision.cpp tensor_table.cpp text_side.cpp
  generation_defaults.cpp transformer.cpp unimplemented.cpp weights.cpp)
