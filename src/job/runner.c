#include "job/runner.h"

#include <stdlib.h>

enum {
    /* Samples that begin between two steps, beyond those that fill the slots. Those that need no
     * engine, being bad or dropped, would otherwise never let it run. */
    MAX_BURST = 1024
};

static bool may_begin(const struct runner *runner)
{
    if (runner->n_samples == 0)
        return true;
    if (runner->client->in_order && runner->n_samples == RUNNER_MAX_IN_ORDER)
        return false;
    return runner->next_place - runner->samples[0]->place < RUNNER_MAX_LEAD;
}

static bool has_request(struct runner *runner, bool may_wait)
{
    const struct runner_client *client = runner->client;

    if (runner->current)
        return true;
    if (runner->feed == FEED_ENDED)
        return false;
    runner->feed = client->next_request(&runner->current, client->context,
                                        may_wait && runner->n_samples == 0, &runner->failure);
    if (runner->feed != FEED_READY)
        return false;
    runner->next_number = runner->current->request->code ? ROW_NO_SAMPLE : 0;
    return true;
}

static void finish_request(struct runner *runner)
{
    checked_release(runner->current);
    runner->current = NULL;
}

static int begin_sample(struct runner *runner, struct error *err)
{
    struct sample *sample = sample_new(runner->current, runner->next_number++);

    sample->place = runner->next_place++;
    sample->first_part = runner->n_parts;
    if (sample_is_last(sample))
        finish_request(runner);

    int result = runner->client->on_begin(runner->client->context, sample, err);

    if (result <= 0) {
        sample_free(sample);
        return result;
    }
    runner->samples = array_grow(runner->samples, &runner->capacity, runner->n_samples + 1,
                                 sizeof(struct sample *));
    runner->samples[runner->n_samples++] = sample;
    return 0;
}

/* Keeps a slot's worth of sequences waiting, and one more to show what prefix comes next. */
static int feed(struct runner *runner, struct error *err)
{
    int n_begun = 0;

    while (runner->feed != FEED_FAILED && engine_n_waiting(runner->engine) <= runner->n_slots) {
        struct sample *newest = runner->n_samples ? runner->samples[runner->n_samples - 1] : NULL;

        if (newest && sample_has_more(newest)) {
            if (sample_submit(newest, runner->engine, &runner->failure) < 0)
                runner->feed = FEED_FAILED;
            runner->n_parts++;
        } else if (n_begun == MAX_BURST + runner->n_slots || !may_begin(runner) ||
                   !has_request(runner, n_begun == 0)) {
            break;
        } else if (begin_sample(runner, err) < 0) {
            return -1;
        } else {
            n_begun++;
        }
    }
    return 0;
}

static int hand_back(struct runner *runner, struct error *err)
{
    const struct runner_client *client = runner->client;
    size_t n_kept = 0;
    int result = 0;

    for (size_t i = 0; i < runner->n_samples; i++) {
        struct sample *sample = runner->samples[i];

        if (result < 0 || !sample_is_done(sample) || (client->in_order && n_kept > 0)) {
            runner->samples[n_kept++] = sample;
            continue;
        }
        result = client->on_done(client->context, sample, err);
        sample_free(sample);
    }
    runner->n_samples = n_kept;
    return result;
}

static int loop(struct runner *runner, struct error *err)
{
    const struct runner_client *client = runner->client;

    for (;;) {
        if (feed(runner, err) < 0 ||
            (!engine_is_idle(runner->engine) && engine_step(runner->engine, err) < 0))
            return -1;

        bool goes_on = !client->on_step || client->on_step(client->context, runner);

        if (hand_back(runner, err) < 0)
            return -1;
        if (engine_is_idle(runner->engine) && runner->feed == FEED_FAILED) {
            *err = runner->failure;
            return -1;
        }
        if (runner->n_samples == 0 && runner->feed == FEED_ENDED)
            return 1;
        if (!goes_on)
            return 0;
    }
}

int runner_run(struct engine_stats *out, const struct runtime *runtime,
               const struct engine_config *config, const struct runner_client *client,
               struct error *err)
{
    struct runner runner = {
        .engine = engine_new(&runtime->loaded[0], config, sample_listener),
        .client = client,
        .n_slots = config->n_slots,
    };
    int result = loop(&runner, err);

    *out = *engine_stats(runner.engine);
    engine_free(runner.engine);
    for (size_t i = 0; i < runner.n_samples; i++)
        sample_free(runner.samples[i]);
    free(runner.samples);
    finish_request(&runner);
    return result;
}

void runner_cancel(struct runner *runner, const struct checked_request *checked)
{
    size_t n_kept = 0;

    if (runner->current == checked)
        finish_request(runner);
    for (size_t i = 0; i < runner->n_samples; i++) {
        struct sample *sample = runner->samples[i];

        if (sample->checked != checked) {
            runner->samples[n_kept++] = sample;
            continue;
        }
        sample_cancel(sample, runner->engine);
        sample_free(sample);
    }
    runner->n_samples = n_kept;
}

/* Sequences start in the order in which they were added. */
bool runner_has_admitted(const struct runner *runner, const struct sample *sample)
{
    return sample->first_part + (uint64_t)engine_n_waiting(runner->engine) < runner->n_parts;
}
