target_sources(qwenrt_core PRIVATE c_engine.cpp c_model.cpp c_stream.cpp calls.cpp named_options.cpp)
