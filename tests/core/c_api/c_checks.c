/* Uses c.h from C99. test_c_api.py writes the models, and judges what this prints. */
#include <qwenrt/c.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) CHECK((call) == QWENRT_OK)
#define FAILS(call, status, words) CHECK((call) == (status) && strstr(qwenrt_last_error(), words) != NULL)
#define OPTIONS(...) ((const qwenrt_option[]){__VA_ARGS__, {NULL, NULL}})

static const qwenrt_message question = {"user", "Hello", NULL};

static void check(int holds, const char* condition, int line) {
    if (holds) return;
    fprintf(stderr, "line %d: %s; the last error is '%s'\n", line, condition, qwenrt_last_error());
    exit(1);
}

/* The engine keeps what it needs of the model. */
static qwenrt_engine* start(const char* path) {
    qwenrt_model* model;
    qwenrt_engine* engine;
    OK(qwenrt_model_load(path, OPTIONS({"threads", "1"}, {"device", "cpu"}), NULL, NULL, NULL, &model));
    OK(qwenrt_engine_new(model, OPTIONS({"parallel", "2"}), &engine));
    qwenrt_model_free(model);
    return engine;
}

static const qwenrt_event* read_until(qwenrt_stream* stream, qwenrt_event_type type) {
    const qwenrt_event* event;
    do OK(qwenrt_stream_next(stream, &event));
    while (event->type != type);
    return event;
}

static void wake(void* pipe_ends) { CHECK(write(((int*)pipe_ends)[1], "!", 1) == 1); }

/* As an event loop would. */
static void stream_an_answer(const char* path) {
    const qwenrt_message messages[] = {
        question,
        {"assistant", "", OPTIONS({"reasoning", "Hm."}, {"tool_call", "clock"}, {"arguments", "{\"zone\": 1}"})},
        {"tool", "noon", NULL}};
    const qwenrt_option* options = OPTIONS({"tools", "{\"name\": \"clock\"}"}, {"logprobs", "2"});
    qwenrt_engine* engine = start(path);
    qwenrt_stream* stream;
    const qwenrt_event* event;
    const qwenrt_result* result = NULL;
    int ends[2];
    char byte;

    CHECK(pipe(ends) == 0);
    OK(qwenrt_engine_chat(engine, messages, 3, options, &stream));
    qwenrt_stream_on_ready(stream, wake, ends);
    while (result == NULL) {
        OK(qwenrt_stream_poll(stream, &event));
        if (event == NULL) {
            CHECK(read(ends[0], &byte, 1) == 1);
            continue;
        }
        CHECK(strlen(event->text) == event->text_size);
        printf("%d|%s%s\n", (int)event->type, event->tool_name, event->text);
        result = event->result;
    }
    FAILS(qwenrt_stream_next(stream, &event), QWENRT_INVALID_ARGUMENT, "has ended");
    qwenrt_engine_free(engine);

    CHECK(result->finish_reason == QWENRT_FINISH_STOP && result->tool_call_count == 1);
    CHECK(result->logprob_count == result->token_count && result->logprobs[1].likeliest_count == 2);
    CHECK(result->logprobs[1].likeliest[0].token == result->tokens[1]);
    printf("%s|%s|%s|%s|%d\n", result->reasoning, result->text, result->tool_calls[0].name,
           result->tool_calls[0].arguments, (int)result->prompt_tokens);
    qwenrt_stream_free(stream);
}

/* The model never ends its answer. */
static void cancel_answers(const char* path) {
    qwenrt_engine* engine = start(path);
    qwenrt_stream *cancelled, *dropped, *orphaned;
    const qwenrt_result* result;

    OK(qwenrt_engine_chat(engine, &question, 1, NULL, &cancelled));
    OK(qwenrt_engine_chat(engine, &question, 1, NULL, &dropped));
    read_until(cancelled, QWENRT_EVENT_TEXT);
    qwenrt_stream_cancel(cancelled);
    result = read_until(cancelled, QWENRT_EVENT_END)->result;
    CHECK(result->finish_reason == QWENRT_FINISH_CANCELLED);
    printf("%.5s\n", result->text);
    qwenrt_stream_free(cancelled);
    qwenrt_stream_free(dropped);

    OK(qwenrt_engine_chat(engine, &question, 1, NULL, &orphaned));
    qwenrt_engine_free(engine);
    CHECK(read_until(orphaned, QWENRT_EVENT_END)->result->finish_reason == QWENRT_FINISH_CANCELLED);
    qwenrt_stream_free(orphaned);
}

static void continue_tokens(const char* path) {
    const char text[] = "a\0<|im_end|>";
    qwenrt_engine* engine = start(path);
    qwenrt_tokenizer* tokenizer;
    qwenrt_stream* stream;
    int32_t* tokens;
    char* decoded;
    size_t count, size;

    OK(qwenrt_tokenizer_load(path, &tokenizer));
    OK(qwenrt_tokenizer_encode(tokenizer, text, sizeof text - 1, QWENRT_PARSE_CONTROL, &tokens, &count));
    CHECK(count == 3);
    qwenrt_free(tokens);
    OK(qwenrt_tokenizer_encode(tokenizer, text, sizeof text - 1, 0, &tokens, &count));
    OK(qwenrt_tokenizer_decode(tokenizer, tokens, count, &decoded, &size));
    CHECK(count == sizeof text - 1 && size == count && memcmp(decoded, text, sizeof text) == 0);
    OK(qwenrt_engine_generate(engine, tokens, count, OPTIONS({"stop", "x"}, {"stop", " again"}), &stream));
    printf("%s\n", read_until(stream, QWENRT_EVENT_END)->result->text);
    qwenrt_free(tokens);
    qwenrt_free(decoded);
    qwenrt_stream_free(stream);
    qwenrt_tokenizer_free(tokenizer);
    qwenrt_engine_free(engine);
}

/* Embeds the texts, or with a query reranks them. */
static void print_values(const char* path, const char* query, const char* const* texts, size_t count) {
    qwenrt_engine* engine = start(path);
    qwenrt_stream* stream;
    const qwenrt_result* result;
    size_t index;

    OK(query ? qwenrt_engine_rerank(engine, query, texts, count, NULL, &stream)
             : qwenrt_engine_embed(engine, texts, count, NULL, &stream));
    result = read_until(stream, QWENRT_EVENT_END)->result;
    for (index = 0; index < result->rows * result->columns; ++index) {
        printf("%f%c", result->values[index], (index + 1) % result->columns ? ' ' : '\n');
    }
    qwenrt_stream_free(stream);
    qwenrt_engine_free(engine);
}

static int refuse(void* calls, uint64_t done_bytes, uint64_t total_bytes) {
    CHECK(done_bytes <= total_bytes);
    return ++*(int*)calls;
}

static void fail_to_load(const char* path) {
    qwenrt_model* model = NULL;
    int calls = 0;

    CHECK(*qwenrt_last_error() == '\0');
    FAILS(qwenrt_model_load("absent.gguf", NULL, NULL, NULL, NULL, &model), QWENRT_NOT_FOUND, "absent.gguf");
    FAILS(qwenrt_model_load(NULL, NULL, NULL, NULL, NULL, &model), QWENRT_INVALID_ARGUMENT, "'path' is NULL");
    FAILS(qwenrt_model_load(path, NULL, NULL, NULL, NULL, NULL), QWENRT_INVALID_ARGUMENT, "'model' is NULL");
    FAILS(qwenrt_model_load(path, NULL, refuse, NULL, &calls, &model), QWENRT_CANCELLED, path);
    FAILS(qwenrt_model_load(path, OPTIONS({"device", "tpu"}), NULL, NULL, NULL, &model), QWENRT_INVALID_ARGUMENT,
          "device is 'tpu', but must be one of auto, cpu, cuda");
    CHECK(model == NULL && calls == 1);
    qwenrt_model_free(model);

    OK(qwenrt_model_load(path, OPTIONS({"context", "128"}), NULL, NULL, NULL, &model));
    printf("%s %d %s\n", qwenrt_model_get_info(model)->name, (int)qwenrt_model_get_info(model)->context,
           qwenrt_version());
    qwenrt_model_free(model);
}

static void fail_to_answer(const char* path) {
    const qwenrt_option wrong[] = {{"max_token", "1"},  {"max_tokens", "1.5"}, {"max_tokens", "4294967297"},
                                   {"seed", "-1"},      {"top_p", ""},         {"think", "maybe"},
                                   {"logit_bias", "5"}, {"stop", NULL}};
    const qwenrt_message garbled = {"user", "\xff", NULL};
    qwenrt_engine* engine = start(path);
    qwenrt_stream* stream = NULL;
    const qwenrt_event* event;
    size_t index;

    for (index = 0; index < sizeof wrong / sizeof *wrong; ++index) {
        FAILS(qwenrt_engine_chat(engine, &question, 1, OPTIONS(wrong[index]), &stream), QWENRT_INVALID_ARGUMENT,
              wrong[index].name);
    }
    FAILS(qwenrt_engine_chat(engine, &garbled, 1, NULL, &stream), QWENRT_INVALID_ARGUMENT, "UTF-8");
    FAILS(qwenrt_engine_chat(NULL, &question, 1, NULL, &stream), QWENRT_INVALID_ARGUMENT, "'engine' is NULL");
    FAILS(qwenrt_engine_generate(engine, NULL, 0, NULL, &stream), QWENRT_INVALID_ARGUMENT, "empty");
    CHECK(stream == NULL);
    OK(qwenrt_engine_chat(engine, &question, 1, OPTIONS({"top_p", "2"}), &stream));
    FAILS(qwenrt_stream_next(stream, &event), QWENRT_INVALID_ARGUMENT, "top_p is 2");
    qwenrt_stream_free(stream);
    qwenrt_engine_free(engine);
}

int main(int argc, char** argv) {
    const char* const* words = (const char* const*)argv;
    CHECK(argc >= 3);
    if (strcmp(argv[1], "stream") == 0) stream_an_answer(argv[2]);
    if (strcmp(argv[1], "cancel") == 0) cancel_answers(argv[2]);
    if (strcmp(argv[1], "tokens") == 0) continue_tokens(argv[2]);
    if (strcmp(argv[1], "embed") == 0) print_values(argv[2], NULL, words + 3, (size_t)argc - 3);
    if (strcmp(argv[1], "rerank") == 0) print_values(argv[2], argv[3], words + 4, (size_t)argc - 4);
    if (strcmp(argv[1], "fail") == 0) {
        fail_to_load(argv[2]);
        fail_to_answer(argv[2]);
    }
    return 0;
}
