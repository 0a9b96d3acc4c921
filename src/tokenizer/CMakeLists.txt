# \p{White_Space} came with PCRE2 10.40.
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8>=10.40)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)
pkg_check_modules(sentencepiece REQUIRED IMPORTED_TARGET GLOBAL sentencepiece)

qwenrt_part(qwenrt_tokenizer
  added_tokens.cpp bpe.cpp nfc.cpp pattern_syntax.cpp piece_model.cpp pre_tokenizer.cpp sentencepiece.cpp
  stream_decoder.cpp tokenizer.cpp vocabulary.cpp
  from_folder.cpp from_gguf.cpp tokenizer_json.cpp vocabulary_json.cpp
  chat_template.cpp chat_variables.cpp infill.cpp
  jinja/formatting.cpp jinja/number_filters.cpp jinja/order_filters.cpp
  jinja/call.cpp jinja/evaluator.cpp jinja/expression_parser.cpp jinja/filters.cpp jinja/functions.cpp
  jinja/json_value.cpp jinja/lexer.cpp jinja/lookups.cpp jinja/memory.cpp jinja/methods.cpp jinja/operators.cpp
  jinja/parser.cpp jinja/predicates.cpp jinja/printing.cpp jinja/render.cpp jinja/strings.cpp jinja/value.cpp)
target_link_libraries(qwenrt_tokenizer PRIVATE PkgConfig::pcre2 PkgConfig::sentencepiece PkgConfig::utf8proc)
qwenrt_unite_folders(qwenrt_tokenizer)
