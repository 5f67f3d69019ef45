/* The runner, on the tiny llama: how full it keeps the engine, its order, and cancelling. */
#include "job/runner.h"

#include "tests/unit/unit.h"

enum {
    N_SLOTS = 8,
    MAX_REQUESTS = 4000
};

static struct runtime *runtime;
static struct job job;

struct script {
    int n_requests;
    int (*length_of)(int index); /* 0 makes a bad request */
    int n_samples;
    int cancelled, cancel_after; /* an index, and the number of steps; 0 for never */
    bool in_order;

    int n_given, n_steps, n_done;
    size_t most_held;
    uint64_t n_tokens;
    const struct checked_request *victim;
    int order[MAX_REQUESTS];
    struct buffer rows[MAX_REQUESTS];
    struct engine_stats stats;
};

static enum feed next_request(struct checked_request **out, void *context, bool is_idle,
                              struct error *err)
{
    struct script *script = context;
    int index = script->n_given++;

    (void)is_idle, (void)err;
    if (index == script->n_requests)
        return FEED_ENDED;

    struct request *request = request_new("test", 1);

    request->index = (uint64_t)index;
    request->input = xasprintf("{\"params\":{\"max_new_tokens\":%d,\"samples\":%d,"
                               "\"ignore_eos\":true,\"temperature\":1}}",
                               script->length_of(index), script->n_samples);
    json_parse(&request->record, NULL, request->input, strlen(request->input), NULL, NULL);
    token_list_push(&request->ids, 5 + index % 50);
    *out = check_request(request, &job);
    if (index == script->cancelled)
        script->victim = *out;
    return FEED_READY;
}

static int on_begin(void *context, struct sample *sample, struct error *err)
{
    (void)context, (void)sample, (void)err;
    return 1;
}

static bool on_step(void *context, struct runner *runner)
{
    struct script *script = context;

    script->most_held = size_max(script->most_held, runner->n_samples);
    if (++script->n_steps == script->cancel_after)
        runner_cancel(runner, script->victim);
    return true;
}

static int on_done(void *context, struct sample *sample, struct error *err)
{
    struct script *script = context;
    int index = (int)sample->checked->request->index;

    (void)err;
    script->order[script->n_done++] = index;
    script->n_tokens += sample->n_tokens;
    sample_write(&script->rows[index], sample, (struct sharding){0, 1});
    return 0;
}

static struct script *run(struct script plan)
{
    struct script *script = xmemdup(&plan, sizeof plan);
    struct runner_client client = {script, next_request, on_begin, on_step, on_done, plan.in_order};
    struct error err;

    assert_int_equal(runner_run(&script->stats, runtime, &runtime->engine, &client, &err), 1);
    return script;
}

static void script_free(struct script *script)
{
    for (int i = 0; i < script->n_requests; i++)
        buffer_free(&script->rows[i]);
    free(script);
}

static int long_tailed(int index)
{
    return index % 1000 == 0 && index < 3000 ? 500 : 1 + index % 3;
}

TEST(long_rows_leave_no_slot_idle_and_hold_no_finished_row)
{
    struct script *script = run((struct script){MAX_REQUESTS, long_tailed, 1});

    assert_int_equal(script->n_done, MAX_REQUESTS);
    assert_in_range(script->stats.n_steps, script->n_tokens / N_SLOTS,
                    script->n_tokens / N_SLOTS * 11 / 10);
    assert_in_range(script->most_held, N_SLOTS, 2 * N_SLOTS + 1);
    script_free(script);
}

static int mostly_bad(int index)
{
    return index % 1500 == 0 ? 20 : 0;
}

TEST(samples_come_back_in_order_if_asked_and_not_too_many_wait)
{
    struct script *script = run((struct script){MAX_REQUESTS, mostly_bad, 1, .in_order = true});

    for (int i = 0; i < MAX_REQUESTS; i++)
        assert_int_equal(script->order[i], i);
    assert_int_equal(script->most_held, RUNNER_MAX_IN_ORDER);
    assert_contains(script->rows[1].data, "bad_params");
    script_free(script);
}

static int twenty(int index)
{
    (void)index;
    return 20;
}

/* With 7 samples each, request 1 has running and waiting samples, and request 2 some unbegun. */
TEST(a_cancelled_request_gives_no_row_and_changes_no_other)
{
    struct script *whole = run((struct script){4, twenty, 7});

    for (int cancelled = 0; cancelled < 3; cancelled++) {
        struct script *script = run((struct script){4, twenty, 7, cancelled, .cancel_after = 3});

        assert_null(script->rows[cancelled].data);
        for (int i = 0; i < 4; i++)
            if (i != cancelled)
                assert_string_equal(script->rows[i].data, whole->rows[i].data);
        assert_in_range(script->stats.generated_tokens, 3 * 7 * 20, 3 * 7 * 20 + 7 * 3);
        script_free(script);
    }
    script_free(whole);
}

static int load(void **state)
{
    struct runtime_options options = {
        .checkpoint = *state = unit_source_path("tests/fixtures/llama"),
        .device = {DEVICE_CPU, .backend = {.n_threads = 1, .kv_dtype = DTYPE_F16}},
        .engine = {.n_slots = N_SLOTS},
    };
    struct error err;

    if (runtime_open(&runtime, &options, &err) < 0 ||
        job_init(&job, &(struct params){0}, runtime, &err) < 0)
        return -1;
    return runtime_load(runtime, job.params.max_seq_len, 0, &err);
}

static int unload(void **state)
{
    job_release(&job);
    runtime_close(runtime);
    free(*state);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_rows_leave_no_slot_idle_and_hold_no_finished_row),
        cmocka_unit_test(samples_come_back_in_order_if_asked_and_not_too_many_wait),
        cmocka_unit_test(a_cancelled_request_gives_no_row_and_changes_no_other),
    };

    return cmocka_run_group_tests(tests, load, unload);
}
