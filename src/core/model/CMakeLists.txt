target_sources(qwenrt_core PRIVATE transformer.cpp)
target_sources(qwenrt_core PRIVATE
  config.cpp key_outliers.cpp loading.cpp machine.cpp model.cpp model_info.cpp placement.cpp planner.cpp
  recommended_sampling.cpp rope.cpp self_check.cpp stage_loader.cpp tensor_table.cpp text_side.cpp weights.cpp)
