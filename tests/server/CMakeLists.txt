# These run in the virtual environment that `tools/dev test` makes, and are skipped without it.
foreach(name access api echoes editors embeddings fields http lifetime limits llama_flags load messages page
             replicas replies responses sharing)
  add_test(NAME server_${name}
    COMMAND sh -c [[test -x "$0" || exit 77; exec "$0" -B "$1"]] ${PROJECT_BINARY_DIR}/server-tests/bin/python
            ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  set_tests_properties(server_${name} PROPERTIES SKIP_RETURN_CODE 77
    ENVIRONMENT "QWENRT_BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tools:${PROJECT_SOURCE_DIR}/tests")
  qwenrt_label_for_sanitizers(server_${name})
endforeach()
