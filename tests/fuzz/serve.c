/* Any body is refused in good JSON or opens a call, and any tokens then make a reply in good JSON.
 * An input is tried on each route, and its bytes are also the tokens. */
#include "cpu/cpu.h"
#include "serve/reply.h"
#include "tests/fuzz/fuzz.h"

static struct job job;
static struct call_rules rules = {&job, .max_samples = 8, .max_logprobs = 2};

/* No model runs, and the fuzzers are linked without the kernels. */
int cpu_open(struct backend **out, const struct backend_options *options, struct error *err)
{
    (void)out, (void)options;
    return error_set(err, STATUS_UNAVAILABLE, "no kernels");
}

static void prepare(void)
{
    static struct runtime_options options;
    struct request_maker *maker;
    struct runtime *runtime;
    struct error err;

    options.checkpoint = path_join(getenv("ALIGN_SRCDIR"), "tests/fixtures/llama");
    if (runtime_open(&runtime, &options, &err) < 0 ||
        job_init(&job, &(struct params){0}, runtime, &err) < 0 ||
        request_maker_open(&maker, &(struct chat_options){0}, runtime->tokenizer,
                           options.checkpoint, &err) < 0)
        abort();
    rules.maker = maker;
}

static void assert_json(const char *text, size_t length)
{
    struct json *value;

    if (json_parse(&value, NULL, text, length, NULL, NULL) < 0) {
        fprintf(stderr, "not JSON: %s\n", text);
        abort();
    }
    json_free(value);
}

static void assert_events(const char *text)
{
    for (const char *end; strcmp(text, "data: [DONE]\n\n") != 0; text = end + 2) {
        end = strstr(text, "\n\n");
        assert(end && strncmp(text, "data: ", 6) == 0);
        assert_json(text + 6, (size_t)(end - text) - 6);
    }
}

/* In the engine's place. */
static void run_sample(struct choice *choice, struct sample *sample, const uint8_t *data,
                       size_t size)
{
    static const struct top_logprob top[2] = {{.id = 1, .logprob = -1}, {.id = 200, .logprob = -2}};
    bool goes_on = !sample_is_done(sample);

    for (size_t i = 0; goes_on; i++) {
        int32_t id = data[(i + (size_t)sample->number) % size];

        goes_on =
            sample_listener.on_token(sample->parts, &(struct engine_token){id, id, -3, top}) &&
            i < 8;
        if (goes_on)
            choice_update(choice, sample);
        else
            sample_listener.on_end(sample->parts, ENGINE_END_STOPPED);
    }
    choice_update(choice, sample);
}

static void run_call(struct buffer *reply, struct call *call, const uint8_t *data, size_t size)
{
    for (struct task *task = call->tasks; task < call->tasks + call->n_tasks; task++) {
        for (int64_t i = 0; i < task->n_left; i++) {
            struct sample *sample = sample_new(task->checked, i);

            run_sample(&task->choices[i], sample, data, size);
            sample_free(sample);
        }
    }
    call_take_news(call);
    if (call->body.stream) {
        reply_write_events(reply, call, true);
        assert_events(reply->data);
    } else {
        reply_write(reply, call);
        assert_json(reply->data, reply->length);
    }
}

static void try_route(enum api api, const uint8_t *data, size_t size)
{
    struct buffer reply = {0};
    struct refusal why = {0};
    struct call *call;
    struct json *body;

    if (json_parse(&body, NULL, (const char *)data, size, NULL, NULL) < 0 ||
        body->type != JSON_OBJECT) {
        json_free(body);
        return;
    }
    if (call_open(&call, api, body, &rules, &why) == 0) {
        run_call(&reply, call, data, size);
    } else {
        assert(why.error.status == HTTP_BAD_REQUEST);
        refusal_write(&reply, &why);
        assert_json(reply.data, reply.length);
    }
    call_close(call);
    buffer_free(&reply);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!rules.maker)
        prepare();
    try_route(API_TEXT, data, size);
    try_route(API_CHAT, data, size);
    try_route(API_IDS, data, size);
    return 0;
}
