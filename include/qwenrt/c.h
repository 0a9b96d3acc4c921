/* The C API of libqwenrt, for C99 and for other languages. docs/c.md has an example and the options' names.
 *
 * Text is UTF-8. A call that fails returns its status and leaves its outputs alone. Freeing NULL does nothing, and
 * handles may be freed in any order, but not while a call uses them. Enumerations, and the structures that the library
 * hands out by themselves, may grow at their ends; all other layouts are fixed. */
#ifndef QWENRT_C_H
#define QWENRT_C_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)
/* NOLINTBEGIN(readability-identifier-naming) */

/* As qwenrt::ErrorCode, in error.h. */
typedef enum qwenrt_status {
    QWENRT_OK,
    QWENRT_INVALID_ARGUMENT,
    QWENRT_NOT_FOUND,
    QWENRT_IO,
    QWENRT_BAD_FILE,
    QWENRT_UNSUPPORTED,
    QWENRT_CHAT_TEMPLATE,
    QWENRT_CONTEXT_FULL,
    QWENRT_OUT_OF_MEMORY,
    QWENRT_DEVICE,
    QWENRT_NUMERICAL,
    QWENRT_NETWORK,
    QWENRT_CANCELLED
} qwenrt_status;

/* The message of this thread's latest failure, valid until its next one. Empty before the first. */
const char* qwenrt_last_error(void);
/* "major.minor.patch" */
const char* qwenrt_version(void);
/* For the arrays that the tokenizer returns. */
void qwenrt_free(void* array);

/* Options are an array of these that ends with a NULL name, such as {{"max_tokens", "64"}, {NULL, NULL}}. A NULL array
 * has none. A list repeats its name. An unknown name is an error. */
typedef struct qwenrt_option {
    const char* name;
    const char* value;
} qwenrt_option;

/* Models: packed weights, a tokenizer and a template. Thread-safe. */

typedef struct qwenrt_model qwenrt_model;

typedef enum qwenrt_log_level { QWENRT_LOG_DEBUG, QWENRT_LOG_INFO, QWENRT_LOG_WARNING } qwenrt_log_level;
/* Return 0 to go on, or anything else to fail with QWENRT_CANCELLED. */
typedef int (*qwenrt_progress_callback)(void* user, uint64_t done_bytes, uint64_t total_bytes);
typedef void (*qwenrt_log_callback)(void* user, qwenrt_log_level level, const char* line);

/* `path` is a GGUF file, a Hugging Face folder or "ollama:NAME". The callbacks may be NULL, and run on this thread. */
qwenrt_status qwenrt_model_load(const char* path, const qwenrt_option* options, qwenrt_progress_callback on_progress,
                                qwenrt_log_callback on_log, void* user, qwenrt_model** model);
void qwenrt_model_free(qwenrt_model* model);

typedef struct qwenrt_model_info {
    const char* name;
    const char* architecture;
    const char* quantization;
    const char* summary; /* One line that says what runs where. */
    uint64_t parameters;
    int32_t context; /* Most tokens of one request. */
    int32_t width;   /* Of an embedding. */
} qwenrt_model_info;

/* Valid as long as the model. NULL for NULL. */
const qwenrt_model_info* qwenrt_model_get_info(const qwenrt_model* model);

/* Tokenizers. Thread-safe. */

typedef struct qwenrt_tokenizer qwenrt_tokenizer;

/* Flags for encoding. Leave the first off for text that users typed. */
enum { QWENRT_PARSE_CONTROL = 1, QWENRT_ADD_BOS = 2, QWENRT_ADD_EOS = 4 };

/* Reads a model's tokenizer without its weights. */
qwenrt_status qwenrt_tokenizer_load(const char* path, qwenrt_tokenizer** tokenizer);
qwenrt_status qwenrt_tokenizer_from_model(const qwenrt_model* model, qwenrt_tokenizer** tokenizer);
void qwenrt_tokenizer_free(qwenrt_tokenizer* tokenizer);
/* Give `*tokens` to qwenrt_free(). */
qwenrt_status qwenrt_tokenizer_encode(const qwenrt_tokenizer* tokenizer, const char* text, size_t size, unsigned flags,
                                      int32_t** tokens, size_t* count);
/* Give `*text` to qwenrt_free(). It ends with a NUL, which `*size` does not count. `size` may be NULL. */
qwenrt_status qwenrt_tokenizer_decode(const qwenrt_tokenizer* tokenizer, const int32_t* tokens, size_t count,
                                      char** text, size_t* size);

/* Engines: a KV cache, and a thread that runs all requests together. Thread-safe, and no call waits for a step. */

typedef struct qwenrt_engine qwenrt_engine;
typedef struct qwenrt_stream qwenrt_stream;

typedef struct qwenrt_message {
    const char* role; /* "system", "user", "assistant" or "tool". */
    const char* content;
    /* NULL, or the assistant's "reasoning", and for each of its calls "tool_call", the name, and then "arguments". */
    const qwenrt_option* extras;
} qwenrt_message;

qwenrt_status qwenrt_engine_new(const qwenrt_model* model, const qwenrt_option* options, qwenrt_engine** engine);
/* Cancels the requests that remain. Their streams still get their results. */
void qwenrt_engine_free(qwenrt_engine* engine);

/* Each of these starts a request. The template, the tokenizer and any grammar's compiler run on this thread. */
qwenrt_status qwenrt_engine_chat(qwenrt_engine* engine, const qwenrt_message* messages, size_t count,
                                 const qwenrt_option* options, qwenrt_stream** stream);
qwenrt_status qwenrt_engine_generate(qwenrt_engine* engine, const int32_t* prompt, size_t count,
                                     const qwenrt_option* options, qwenrt_stream** stream);
qwenrt_status qwenrt_engine_embed(qwenrt_engine* engine, const char* const* texts, size_t count,
                                  const qwenrt_option* options, qwenrt_stream** stream);
qwenrt_status qwenrt_engine_rerank(qwenrt_engine* engine, const char* query, const char* const* documents, size_t count,
                                   const qwenrt_option* options, qwenrt_stream** stream);

/* Streams: one request's events, which are kept until they are read. Read a stream from one thread at a time. */

typedef struct qwenrt_tool_call {
    const char* name;
    const char* arguments; /* A JSON object. */
} qwenrt_tool_call;

typedef struct qwenrt_logprob {
    int32_t token;
    float logprob;
    const struct qwenrt_logprob* likeliest; /* By falling probability. */
    size_t likeliest_count;
} qwenrt_logprob;

typedef enum qwenrt_finish_reason {
    QWENRT_FINISH_STOP,
    QWENRT_FINISH_LENGTH,
    QWENRT_FINISH_CANCELLED
} qwenrt_finish_reason;

/* As qwenrt::Result, in engine.h. */
typedef struct qwenrt_result {
    qwenrt_finish_reason finish_reason;
    const char* text;
    size_t text_size;
    const char* reasoning;
    size_t reasoning_size;
    const qwenrt_tool_call* tool_calls;
    size_t tool_call_count;
    const int32_t* tokens;
    size_t token_count;
    const qwenrt_logprob* logprobs;
    size_t logprob_count;
    const qwenrt_logprob* prompt_logprobs;
    size_t prompt_logprob_count;
    const char* stop_string;
    int32_t prompt_tokens, cached_tokens, reasoning_tokens;
    double first_token_ms, prefill_tokens_per_s, decode_tokens_per_s;
    /* [rows][columns]: a vector for each text, or one score for each document. */
    const float* values;
    size_t rows, columns;
} qwenrt_result;

/* Skip the types that you do not know. */
typedef enum qwenrt_event_type {
    QWENRT_EVENT_PREFILL,
    QWENRT_EVENT_REASONING,
    QWENRT_EVENT_TEXT,
    QWENRT_EVENT_TOOL_CALL,
    QWENRT_EVENT_END
} qwenrt_event_type;

typedef struct qwenrt_event {
    qwenrt_event_type type;
    /* More reasoning, answer or arguments, in whole characters. Never NULL, and ends with an uncounted NUL. */
    const char* text;
    size_t text_size;
    int32_t done_tokens, total_tokens; /* PREFILL */
    int32_t tool_call_index;           /* TOOL_CALL: counts the calls that have begun. */
    const char* tool_name;             /* TOOL_CALL: empty, but in a call's first event. */
    const qwenrt_result* result;       /* END: valid as long as the stream. */
} qwenrt_event;

/* Waits for an event, which is valid until the next is read. A request that fails ends with its status in place of
 * QWENRT_EVENT_END. Reading past the end is an error. */
qwenrt_status qwenrt_stream_next(qwenrt_stream* stream, const qwenrt_event** event);
/* The same, but sets `*event` to NULL in place of waiting. */
qwenrt_status qwenrt_stream_poll(qwenrt_stream* stream, const qwenrt_event** event);
/* For event loops. Set it, and poll until NULL; then do so again after each call. It runs on the engine's thread, so
 * it must not wait or call this library. It never runs after it has been replaced, or the stream freed. */
void qwenrt_stream_on_ready(qwenrt_stream* stream, void (*on_ready)(void* user), void* user);
/* From any thread. The end follows within a step, as cancelled and with the text so far. */
void qwenrt_stream_cancel(qwenrt_stream* stream);
/* Cancels the request, without waiting. */
void qwenrt_stream_free(qwenrt_stream* stream);

/* NOLINTEND(readability-identifier-naming) */
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
