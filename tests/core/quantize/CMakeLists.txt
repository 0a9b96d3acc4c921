qwenrt_test(quantize SOURCES encoder_test.cpp quantize_test.cpp)
