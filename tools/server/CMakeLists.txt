# Included, and not a subdirectory, so that the install rules find the target among the other tools.
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib>=0.11)

add_subdirectory(server/page)

add_library(qwenrt_server STATIC server/access.cpp server/api.cpp server/api_error.cpp server/grammars.cpp
  server/job.cpp server/logprob_budget.cpp server/memory.cpp server/model_host.cpp server/monitoring.cpp
  server/prompts.cpp server/routes.cpp
  server/api/anthropic_reader.cpp server/api/anthropic_writer.cpp server/api/blocks.cpp
  server/api/responses_reader.cpp server/api/responses_writer.cpp server/api/transcript.cpp
  server/api/embeddings.cpp server/api/pooling.cpp server/api/rerank.cpp
  server/api/completion_fields.cpp server/api/fields.cpp server/api/logprobs.cpp
  server/api/llama_reader.cpp server/api/llama_tokens.cpp server/api/llama_writer.cpp
  server/api/openai_reader.cpp server/api/openai_writer.cpp
  server/http/clients.cpp server/http/connection.cpp server/http/request_head.cpp server/http/server.cpp)
target_link_libraries(qwenrt_server PUBLIC qwenrt_tools PRIVATE qwenrt_page PkgConfig::httplib)
qwenrt_warnings(qwenrt_server)
# Which members of a stream are virtual depends on the library's version.
target_compile_options(qwenrt_server PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-inconsistent-missing-override>)

qwenrt_tool(qwen-server server/main.cpp server/settings.cpp)
target_link_libraries(qwen-server PRIVATE qwenrt_server)
