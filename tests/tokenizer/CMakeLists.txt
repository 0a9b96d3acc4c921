qwenrt_test(tokenizer
  SOURCES fixtures.cpp chat_test.cpp limits_test.cpp public_data_test.cpp sentencepiece_test.cpp tokenizer_test.cpp
  ARGUMENTS "~[.]~[slow]")
qwenrt_slow_cases(tokenizer)

add_test(NAME tokenizer_public_vocabularies COMMAND test_tokenizer "[public-data]")
set_tests_properties(tokenizer_public_vocabularies PROPERTIES SKIP_RETURN_CODE 77)
