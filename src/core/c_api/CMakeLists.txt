qwenrt_part(qwenrt_c_api c_engine.cpp c_model.cpp c_stream.cpp calls.cpp named_options.cpp)
qwenrt_optimize_lightly(qwenrt_c_api)
