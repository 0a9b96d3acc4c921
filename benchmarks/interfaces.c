/* For interfaces.py: interfaces MODEL THREADS [PROMPT TOKENS]... streams each answer through the C API, and prints its
 * seconds and its prompt's tokens. */
#include <qwenrt/c.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static void check(qwenrt_status status) {
    if (status == QWENRT_OK) return;
    fprintf(stderr, "%s\n", qwenrt_last_error());
    exit(1);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void time_answer(qwenrt_engine* engine, const char* prompt, const char* tokens) {
    const qwenrt_message message = {.role = "user", .content = prompt};
    const qwenrt_option options[] = {{"max_tokens", tokens}, {"temperature", "0"},      {"ignore_eos", "true"},
                                     {"speculate", "false"}, {"cache_prompt", "false"}, {NULL, NULL}};
    const double start = now();
    qwenrt_stream* stream;
    const qwenrt_event* event;
    check(qwenrt_engine_chat(engine, &message, 1, options, &stream));
    do check(qwenrt_stream_next(stream, &event));
    while (event->type != QWENRT_EVENT_END);
    printf("%.9f %d\n", now() - start, (int)event->result->prompt_tokens);
    qwenrt_stream_free(stream);
}

int main(int argc, char** argv) {
    if (argc < 3) return 2;
    const qwenrt_option options[] = {{"threads", argv[2]}, {NULL, NULL}};
    qwenrt_model* model;
    qwenrt_engine* engine;
    check(qwenrt_model_load(argv[1], options, NULL, NULL, NULL, &model));
    check(qwenrt_engine_new(model, NULL, &engine));
    for (int index = 3; index + 1 < argc; index += 2) time_answer(engine, argv[index], argv[index + 1]);
    qwenrt_engine_free(engine);
    qwenrt_model_free(model);
    return 0;
}
