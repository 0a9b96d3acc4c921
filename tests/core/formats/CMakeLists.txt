qwenrt_test(formats SOURCES checkpoint_test.cpp limits_test.cpp numbers_test.cpp)
