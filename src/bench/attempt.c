#include "bench/attempt.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "job/runner.h"

struct pass {
    struct attempt *attempt;
    const struct work *work;
    const struct runtime *runtime;
    size_t n_slots;
    double origin, now;
    size_t n_taken; /* of the work's requests */
    size_t n_begun, n_ended;

    struct engine_stats submitted; /* after the last call to engine_step */
    struct engine_stats counted;   /* the work that is in the phases */
    double op_seconds[N_OP_KINDS];
};

static enum feed next_request(struct checked_request **out, void *context, bool is_idle,
                              struct error *err)
{
    struct pass *pass = context;
    const struct work *work = pass->work;

    (void)is_idle, (void)err;
    while (pass->n_taken < work->n_requests && work->requests[pass->n_taken]->request->code)
        pass->n_taken++;
    if (pass->n_taken == work->n_requests || pass->n_begun == pass->attempt->n_sequences)
        return FEED_ENDED;
    *out = checked_hold(work->requests[pass->n_taken++]);
    return FEED_READY;
}

static int on_begin(void *context, struct sample *sample, struct error *err)
{
    struct pass *pass = context;

    (void)err;
    if (pass->n_begun == pass->attempt->n_sequences)
        return 0;

    struct attempt_sequence *sequence = &pass->attempt->sequences[pass->n_begun++];

    sequence->checked = sample->checked;
    sequence->sample = sample->number;
    sample->tag = sequence;
    return 1;
}

static int on_done(void *context, struct sample *sample, struct error *err)
{
    struct pass *pass = context;
    struct attempt_sequence *sequence = sample->tag;
    size_t successor = pass->n_ended++ + pass->n_slots;
    size_t length;
    const char *text = sample_text(&length, sample);

    (void)err;
    sequence->end = pass->now;
    sequence->message = sample->message ? xstrdup(sample->message) : NULL;
    buffer_append(&sequence->text, text, length);
    sample_write(&sequence->row, sample, (struct sharding){0, 1});
    /* One that cannot be run ends without waiting for a slot. */
    if (successor < pass->attempt->n_sequences && !pass->attempt->sequences[successor].row.data)
        pass->attempt->sequences[successor].start = pass->now;
    return 0;
}

/* Notes what the step did to each sequence, and returns its kind. */
static enum phase_kind watch(uint64_t *n_new_tokens, const struct runner *runner, double now)
{
    enum phase_kind kind = PHASE_DECODE;

    for (size_t i = 0; i < runner->n_samples; i++) {
        const struct sample *sample = runner->samples[i];
        struct attempt_sequence *sequence = sample->tag;

        if (!job_generates(sample->checked->job) ||
            (sequence->n_tokens == 0 && runner_has_admitted(runner, sample)))
            kind = PHASE_PREFILL;
        if (sequence->n_tokens == 0)
            sequence->first_token = now;
        *n_new_tokens += sample->n_tokens - sequence->n_tokens;
        sequence->n_tokens = sample->n_tokens;
    }
    return kind;
}

/* A step reads the weights once, and the keys and values of each sequence once. */
static void count_work(struct phase *phase, struct pass *pass, const struct engine_stats *done)
{
    const struct engine_stats *before = &pass->counted;
    const struct engine_model *model = &pass->runtime->loaded[0];
    const struct backend_info *info = &model->backend->info;
    double token_bytes = (double)(info->page_bytes + info->window_page_bytes) / PAGE_TOKENS;
    uint64_t n_steps = done->n_steps - before->n_steps;
    uint64_t n_rows = done->n_rows - before->n_rows;

    phase->n_steps += n_steps;
    phase->n_rows += n_rows;
    phase->flops += (double)n_rows * model->cost.token_flops +
                    (double)(done->n_picks - before->n_picks) * model->cost.pick_flops +
                    (double)(done->n_keys_seen - before->n_keys_seen) * model->cost.key_flops;
    phase->bytes += (double)n_steps * model->cost.read_bytes +
                    (double)(done->n_keys_read - before->n_keys_read) * token_bytes;
    pass->counted = *done;
}

static bool on_step(void *context, struct runner *runner)
{
    struct pass *pass = context;
    struct attempt *attempt = pass->attempt;
    const struct backend *backend = pass->runtime->loaded[0].backend;
    const struct engine_stats *stats = engine_stats(runner->engine);
    double before = pass->now;
    uint64_t n_tokens = 0;

    pass->now = clock_seconds() - pass->origin;

    enum phase_kind kind = watch(&n_tokens, runner, pass->now);
    struct phase *phase = &attempt->phases[kind];

    phase->seconds += pass->now - before;
    phase->n_tokens += n_tokens;
    /* A backend that runs ahead ends a step in the call after the one that submitted it. */
    count_work(phase, pass, backend->info.max_in_flight > 1 ? &pass->submitted : stats);
    pass->submitted = *stats;
    for (int op = 0; op < N_OP_KINDS; op++) {
        phase->op_seconds[op] += backend->op_seconds[op] - pass->op_seconds[op];
        pass->op_seconds[op] = backend->op_seconds[op];
    }
    if (kind == PHASE_DECODE && n_tokens > 0) {
        ARRAY_GROW(attempt->step_seconds, attempt->step_capacity, attempt->n_steps + 1);
        attempt->step_seconds[attempt->n_steps++] = pass->now - before;
    }
    return true;
}

int attempt_run(struct attempt *out, const struct work *work, size_t n_sequences,
                const struct engine_config *config, struct error *err)
{
    const struct runtime *runtime = work->requests[0]->job->runtime;
    struct pass pass = {out, work, runtime, (size_t)config->n_slots};
    const struct runner_client client = {&pass, next_request, on_begin, on_step, on_done};

    *out = (struct attempt){.n_sequences = size_min(n_sequences, work->n_samples)};
    out->sequences = xcalloc(out->n_sequences, sizeof *out->sequences);
    memcpy(pass.op_seconds, runtime->loaded[0].backend->op_seconds, sizeof pass.op_seconds);
    pass.origin = clock_seconds();

    int result = runner_run(&out->stats, runtime, config, &client, err);

    out->seconds = pass.now;
    return result < 0 ? -1 : 0;
}

const struct attempt_sequence *attempt_difference(const struct attempt *attempt,
                                                  const struct attempt *other)
{
    for (size_t i = 0; i < size_min(attempt->n_sequences, other->n_sequences); i++)
        if (strcmp(attempt->sequences[i].row.data, other->sequences[i].row.data) != 0)
            return &attempt->sequences[i];
    return NULL;
}

void attempt_release(struct attempt *attempt)
{
    for (size_t i = 0; i < attempt->n_sequences; i++) {
        buffer_free(&attempt->sequences[i].row);
        buffer_free(&attempt->sequences[i].text);
        free(attempt->sequences[i].message);
    }
    free(attempt->sequences);
    free(attempt->step_seconds);
    *attempt = (struct attempt){0};
}
