#include "engine/engine.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "engine/scheduler.h"

/* Enough scored rows in a step for the head's matrix product to run near its peak. */
enum {
    MIN_PICKS = 64
};

struct engine {
    const struct engine_model *model;
    struct engine_config config;
    struct engine_listener listener;
    struct engine_stats stats;
    struct scheduler scheduler;
    struct step steps[BACKEND_MAX_CARDS]; /* a ring of n_steps */
    int n_steps;
    int oldest, n_in_flight; /* steps[oldest] is the next to end */
    double oldest_start;     /* when the backend could turn to it */
};

struct backend_limits engine_limits(const struct engine_config *config, int max_positions,
                                    int max_top)
{
    int n_draft_rows = 0;

    if (config->n_stages > 0)
        n_draft_rows = MIN(DRAFTER_MAX_ROWS, config->n_slots * config->draft_tokens);
    return (struct backend_limits){
        /* A recurrent model runs the accepted tokens of one step again in the next. */
        .max_rows = config->prefill_chunk + config->n_slots + 2 * n_draft_rows,
        .max_spans = config->n_slots,
        .max_picks = MAX(config->n_slots + n_draft_rows, MIN_PICKS),
        .max_top = max_top,
        .max_positions = max_positions,
    };
}

int engine_states_wanted(const struct engine_config *config)
{
    return config->n_slots + CACHE_MAX_SNAPSHOTS;
}

struct engine *engine_new(const struct engine_model *model, const struct engine_config *config,
                          struct engine_listener listener)
{
    struct engine *engine = xcalloc(1, sizeof *engine);

    engine->model = model;
    engine->config = *config;
    engine->listener = listener;
    if (config->mode != ENGINE_CONTINUOUS) {
        engine->config.prefix_cache = false;
        engine->config.n_stages = 0;
    }
    scheduler_init(&engine->scheduler, model, &engine->config, &engine->stats);
    engine->n_steps = model->backend->info.max_in_flight;
    for (int i = 0; i < engine->n_steps; i++)
        step_init(&engine->steps[i], model);
    return engine;
}

void engine_free(struct engine *engine)
{
    if (!engine)
        return;

    /* The backend may still write logits into the steps, and must be idle for the next engine. */
    struct backend *backend = engine->model->backend;
    const struct pick_result *results;
    struct error ignored;

    while (engine->n_in_flight-- > 0 && backend->ops->wait(&results, backend, &ignored) == 0)
        continue;
    scheduler_release(&engine->scheduler);
    for (int i = 0; i < engine->n_steps; i++)
        step_release(&engine->steps[i]);
    free(engine);
}

int engine_room(const struct engine_model *model)
{
    if (model->n_window_pages < window_min_pages(model->backend->info.window))
        return MIN(model->n_pages, model->n_window_pages) * PAGE_TOKENS;
    return model->n_pages * PAGE_TOKENS;
}

static int refuse_too_long(const struct engine_model *model, int n_tokens, struct error *err)
{
    const struct backend_info *info = &model->backend->info;
    int n_pages = pages_for(n_tokens);
    size_t needed = cache_page_bytes(model, n_pages, MIN(n_pages, window_min_pages(info->window)));

    /* The memory may be enough, but divided between the pools for shorter sequences. */
    size_t held = cache_page_bytes(model, model->n_pages, model->n_window_pages);

    error_format(
        err, STATUS_TRY_LATER,
        "a sequence of %d tokens needs %zu bytes of KV memory, and there is room for %d tokens",
        n_tokens + 1, needed + info->state_bytes, engine_room(model));
    if (needed <= held)
        return error_append(err, "; raise --kv-memory or set --max-seq-len to that length");
    if (model->card_bytes == 0)
        return error_append(err, "; raise --kv-memory or lower --max-new-tokens");
    return error_append(err, "; give --device at least %zu cards, or lower --max-new-tokens",
                        (size_t)MAX(info->n_cards, 1) +
                            size_ceil_div(needed - held, model->card_bytes));
}

int engine_add(struct engine *engine, const struct engine_request *request, void *owner,
               struct error *err)
{
    int n_tokens = request->n_prompt + request->n_new - 1;

    if (n_tokens > engine_room(engine->model))
        return refuse_too_long(engine->model, n_tokens, err);
    scheduler_take(&engine->scheduler, sequence_new(request, engine->model->n_vocab, owner));
    return 0;
}

int engine_n_waiting(const struct engine *engine)
{
    return engine->scheduler.n_waiting;
}

bool engine_is_idle(const struct engine *engine)
{
    return engine->scheduler.n_waiting + engine->scheduler.n_running + engine->n_in_flight == 0;
}

const struct engine_stats *engine_stats(const struct engine *engine)
{
    return &engine->stats;
}

static struct step *step_after_oldest(struct engine *engine, int n)
{
    return &engine->steps[(engine->oldest + n) % engine->n_steps];
}

static void retire(struct engine *engine, struct sequence *sequence)
{
    /* The steps in flight may be running more of its rows. Steps run in order on every card, so
     * whoever gets its pages writes them later. */
    for (int n = 0; n < engine->n_in_flight; n++) {
        struct step *ahead = step_after_oldest(engine, n);

        for (int i = 0; i < ahead->batch.n_spans; i++)
            if (ahead->entries[i].sequence == sequence)
                ahead->entries[i].sequence = NULL;
    }
    scheduler_retire(&engine->scheduler, sequence);
}

void engine_cancel(struct engine *engine, void *owner)
{
    struct scheduler *scheduler = &engine->scheduler;

    scheduler_drop_waiting(scheduler, owner);
    for (int i = scheduler->n_running - 1; i >= 0; i--)
        if (scheduler->running[i]->owner == owner)
            retire(engine, scheduler->running[i]);
}

/* Hands over one token. False, with *END set, if the sequence is over. */
static bool report_token(enum engine_end *end, struct engine *engine, struct sequence *sequence,
                         const struct pick *pick, const struct pick_result *result)
{
    const struct engine_request *request = &sequence->request;
    int32_t *slot = &sequence->tokens[request->n_prompt + sequence->n_reported];

    if (result->token == TOKEN_INVALID) {
        *end = ENGINE_END_INVALID;
        return false;
    }
    sequence->mu = result->mu;
    if (sequence->n_reported < request->n_given) {
        sequence->n_reported++;
        return true;
    }
    if (!request->forced) {
        *slot = result->token;
        engine->stats.generated_tokens++;
    }
    sequence->n_reported++;

    struct engine_token token = {*slot, result->token, result->logprob, result->top, pick->logits};

    if (!engine->listener.on_token(sequence->owner, &token)) {
        *end = ENGINE_END_STOPPED;
        return false;
    }
    *end = ENGINE_END_LENGTH;
    return sequence->n_reported < request->n_new;
}

/* A draft token is kept only if it is the token that was picked in its place. */
static void report_entry(struct engine *engine, const struct step_entry *entry,
                         const struct pick *picks, const struct pick_result *results)
{
    struct sequence *sequence = entry->sequence;
    const int32_t *draft = sequence->tokens + sequence_n_final(sequence);
    enum engine_end end = ENGINE_END_LENGTH;
    bool alive = true;
    int n_accepted = 0;

    for (int i = 0; alive && i < entry->n_picks; i++) {
        bool accepted = i < entry->n_draft && results[i].token == draft[i];

        alive = report_token(&end, engine, sequence, &picks[i], &results[i]);
        n_accepted += accepted;
        if (entry->n_draft > 0 && !accepted)
            break;
    }
    if (entry->n_draft > 0) {
        sequence->n_asked = sequence->n_reported;
        context_accept(&sequence->context, &engine->scheduler.cache,
                       sequence_pick_position(sequence));
        drafter_settle(engine->scheduler.drafter, sequence, entry->n_draft, n_accepted);
        engine->stats.accepted_draft_tokens += (uint64_t)n_accepted;
    }
    if (!alive) {
        engine->listener.on_end(sequence->owner, end);
        retire(engine, sequence);
    }
}

static int end_oldest_step(struct engine *engine, struct error *err)
{
    struct backend *backend = engine->model->backend;
    struct step *step = &engine->steps[engine->oldest];
    const struct pick_result *results;

    if (backend->ops->wait(&results, backend, err) < 0) {
        engine->n_in_flight = 0;
        return -1;
    }

    double now = clock_seconds();

    drafter_time_step(engine->scheduler.drafter, &step->batch, now - engine->oldest_start);
    engine->oldest_start = now;
    engine->oldest = (engine->oldest + 1) % engine->n_steps;
    engine->n_in_flight--;
    if (drafter_follow(engine->scheduler.drafter, step, results, err) < 0)
        return -1;
    for (int i = 0; i < step->batch.n_spans; i++) {
        const struct step_entry *entry = &step->entries[i];

        if (entry->sequence && entry->n_picks > 0)
            report_entry(engine, entry, step->picks + entry->first_pick,
                         results + entry->first_pick);
    }
    return 0;
}

static void count_step(struct engine *engine, const struct batch *batch)
{
    struct engine_stats *stats = &engine->stats;

    stats->n_steps++;
    stats->n_rows += (uint64_t)batch->n_rows;
    stats->n_picks += (uint64_t)batch->n_picks;
    for (int i = 0; i < batch->n_spans; i++) {
        uint64_t first = (uint64_t)batch->spans[i].position;
        uint64_t n_rows = (uint64_t)batch->spans[i].n_rows;

        stats->n_keys_seen += n_rows * first + n_rows * (n_rows + 1) / 2;
        stats->n_keys_read += first + n_rows;
    }
    stats->peak_kv_bytes = MAX(stats->peak_kv_bytes, cache_bytes_in_use(&engine->scheduler.cache));
}

int engine_step(struct engine *engine, struct error *err)
{
    struct backend *backend = engine->model->backend;

    if (engine->n_in_flight > 0 && !scheduler_can_run_ahead(&engine->scheduler))
        return end_oldest_step(engine, err);

    struct step *step = step_after_oldest(engine, engine->n_in_flight);

    step_clear(step);
    if (scheduler_fill(&engine->scheduler, step, engine->n_in_flight, err) < 0)
        return -1;
    if (step->batch.n_rows == 0)
        return engine->n_in_flight > 0 ? end_oldest_step(engine, err) : 0;
    step->batch.no_graph = engine->config.no_graphs;
    step->batch.leaving = drafter_hidden_room(engine->scheduler.drafter);
    count_step(engine, &step->batch);
    if (engine->n_in_flight == 0)
        engine->oldest_start = clock_seconds();
    if (backend->ops->submit(backend, &step->batch, err) < 0) {
        engine->n_in_flight = 0;
        return -1;
    }
    if (++engine->n_in_flight == engine->n_steps)
        return end_oldest_step(engine, err);
    return 0;
}
