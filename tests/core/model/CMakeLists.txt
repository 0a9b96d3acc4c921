qwenrt_test(loading SOURCES config_test.cpp experts_test.cpp hybrids_test.cpp load_test.cpp ollama_test.cpp
            lora_test.cpp packed_test.cpp placement_test.cpp)
