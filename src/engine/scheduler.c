#include "engine/scheduler.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"

/* What the step being filled has left for prompts. Decoding rows have their own allowance. */
struct budget {
    int n_rows, n_picks, n_newcomers;
    bool admitting;
};

void scheduler_init(struct scheduler *scheduler, const struct engine_model *model,
                    const struct engine_config *config, struct engine_stats *stats)
{
    *scheduler = (struct scheduler){
        .config = config,
        .stats = stats,
        .n_cards = MAX(model->backend->info.n_cards, 1),
        .running = xcalloc((size_t)config->n_slots, sizeof(struct sequence *)),
        .ready = xcalloc((size_t)config->n_slots, sizeof(struct sequence *)),
        .decoding = xcalloc((size_t)config->n_slots, sizeof(struct sequence *)),
    };
    cache_init(&scheduler->cache, model, config->prefix_cache, true, config->scatter_pages);
    scheduler->drafter = drafter_new(&scheduler->cache, config, stats->stages);
}

static struct sequence *pop_waiting(struct scheduler *scheduler)
{
    struct sequence *sequence = scheduler->first_waiting;

    scheduler->first_waiting = sequence->next;
    scheduler->n_waiting--;
    return sequence;
}

void scheduler_release(struct scheduler *scheduler)
{
    while (scheduler->n_running > 0)
        scheduler_retire(scheduler, scheduler->running[scheduler->n_running - 1]);
    while (scheduler->n_waiting > 0)
        sequence_free(pop_waiting(scheduler));
    drafter_free(scheduler->drafter);
    cache_release(&scheduler->cache);
    free(scheduler->running);
    free(scheduler->ready);
    free(scheduler->decoding);
}

void scheduler_take(struct scheduler *scheduler, struct sequence *sequence)
{
    if (scheduler->n_waiting++ == 0)
        scheduler->first_waiting = sequence;
    else
        scheduler->last_waiting->next = sequence;
    scheduler->last_waiting = sequence;
}

void scheduler_drop_waiting(struct scheduler *scheduler, const void *owner)
{
    for (struct sequence **link = &scheduler->first_waiting; *link;) {
        struct sequence *sequence = *link;

        if (sequence->owner == owner) {
            *link = sequence->next;
            scheduler->n_waiting--;
            sequence_free(sequence);
        } else {
            scheduler->last_waiting = sequence;
            link = &sequence->next;
        }
    }
}

static void stop_running(struct scheduler *scheduler, struct sequence *sequence)
{
    int at = 0;

    while (scheduler->running[at] != sequence)
        at++;
    memmove(scheduler->running + at, scheduler->running + at + 1,
            (size_t)(--scheduler->n_running - at) * sizeof(struct sequence *));
    context_close(&sequence->context, &scheduler->cache);
    drafter_forget(scheduler->drafter, sequence);
}

void scheduler_retire(struct scheduler *scheduler, struct sequence *sequence)
{
    stop_running(scheduler, sequence);
    sequence_free(sequence);
}

static void preempt_youngest(struct scheduler *scheduler)
{
    struct sequence *sequence = scheduler->running[scheduler->n_running - 1];

    stop_running(scheduler, sequence);
    sequence->next = scheduler->first_waiting;
    scheduler->first_waiting = sequence;
    if (scheduler->n_waiting++ == 0)
        scheduler->last_waiting = sequence;
    scheduler->stats->n_preemptions++;
}

static int n_rows_behind(const struct sequence *sequence)
{
    return sequence_n_runnable(sequence) - sequence->context.n_computed;
}

/* It needs its newest token run, and at most the accepted tokens of its last draft again. */
static bool is_decoding(const struct sequence *sequence)
{
    return sequence->caught_up && n_rows_behind(sequence) > 0;
}

/* The rows that a step of SEQUENCES will have before any draft. */
static int n_rows_due(const struct scheduler *scheduler, struct sequence *const *sequences, int n)
{
    const struct engine_config *config = scheduler->config;
    int64_t n_rows = 0;

    for (int i = 0; i < n; i++)
        n_rows += n_rows_behind(sequences[i]);
    if (scheduler->n_waiting > 0 && scheduler->n_running < config->n_slots &&
        !scheduler->short_of_memory)
        n_rows += MIN(scheduler->first_waiting->request.n_prompt, config->prefill_chunk);
    return (int)MIN(n_rows, (int64_t)config->prefill_chunk + n);
}

/* Whether grow_running is sure to preempt nobody. */
static bool all_can_grow(const struct scheduler *scheduler)
{
    const struct cache *cache = &scheduler->cache;
    int n_missing = 0;

    for (int i = 0; i < scheduler->n_running; i++) {
        const struct sequence *sequence = scheduler->running[i];

        n_missing += context_n_missing(&sequence->context, cache, sequence_n_runnable(sequence));
    }
    return scheduler->n_running <= pages_n_available(cache->pages) &&
           n_missing <= pages_n_available(cache->windows.pages);
}

bool scheduler_can_run_ahead(const struct scheduler *scheduler)
{
    if (scheduler->n_cards > 1)
        return true;

    int n_rows = n_rows_due(scheduler, scheduler->running, scheduler->n_running);

    if (!all_can_grow(scheduler) || drafter_spare_rows(scheduler->drafter, n_rows) > 0)
        return false;
    for (int i = 0; i < scheduler->n_running; i++)
        if (scheduler->running[i]->n_draft > 0 || sequence_looks_back(scheduler->running[i]))
            return false;
    return true;
}

static bool awaits_pick(const struct sequence *sequence)
{
    return sequence->n_asked > sequence->n_reported;
}

/* A prompt or forced tokens can follow themselves through a pipeline, chunk after chunk. */
static bool sits_out(const struct scheduler *scheduler, const struct sequence *sequence)
{
    return scheduler->n_cards > 1 && awaits_pick(sequence) &&
           (!sequence->request.forced || sequence_looks_back(sequence));
}

/* Lists as ready the sequences that can go on, and gives each the pages that its next rows need.
 * Preemption happens here, before the step has a span. While the youngest still awaits a pick,
 * which is possible only in a pipeline, a sequence that needs its pages is left out. */
static void grow_running(struct scheduler *scheduler)
{
    scheduler->n_ready = 0;
    for (int i = 0; i < scheduler->n_running;) {
        struct sequence *sequence = scheduler->running[i];
        bool is_due = !sits_out(scheduler, sequence);

        if (is_due &&
            context_grow(&sequence->context, &scheduler->cache, sequence_n_runnable(sequence)))
            scheduler->ready[scheduler->n_ready++] = scheduler->running[i++];
        else if (is_due && !awaits_pick(scheduler->running[scheduler->n_running - 1]))
            preempt_youngest(scheduler);
        else
            i++;
    }
}

/* Leaves decoding sequences for the other idle cards, and keeps no more than a card's share. */
static void share_out(struct scheduler *scheduler, int n_idle_cards)
{
    int n_decoding = 0;
    int n_kept = 0;

    for (int i = 0; i < scheduler->n_ready; i++)
        n_decoding += is_decoding(scheduler->ready[i]);

    int n_left =
        MIN(howmany(n_decoding, n_idle_cards), howmany(scheduler->n_running, scheduler->n_cards));

    for (int i = 0; i < scheduler->n_ready; i++)
        if (!is_decoding(scheduler->ready[i]) || n_left-- > 0)
            scheduler->ready[n_kept++] = scheduler->ready[i];
    scheduler->n_ready = n_kept;
}

/* Adds N_ROWS of SEQUENCE and N_DRAFT of its draft, with a pick at each row that gives a token. */
static struct span add_span(struct scheduler *scheduler, struct step *step,
                            struct sequence *sequence, int n_rows, int n_draft)
{
    struct context *context = &sequence->context;
    struct span span = context_advance(context, &scheduler->cache, sequence->tokens,
                                       sequence_n_final(sequence), n_rows, n_draft);
    struct step_entry *entry = step_add_span(step, sequence, span);

    entry->n_draft = n_draft;
    for (int at = sequence_pick_position(sequence); at < span.position + span.n_rows; at++)
        step_add_pick(step, sequence, at, true);
    sequence->n_asked += entry->n_picks - n_draft;
    if (entry->n_picks > 0 && sequence_is_generating(sequence)) {
        sequence->caught_up = scheduler->config->mode != ENGINE_NO_CACHE;
        if (n_draft == 0)
            sequence->tokens[context->n_computed] = TOKEN_FROM_PICK(step->batch.n_picks - 1);
        if (!sequence->caught_up && sequence->n_asked < sequence->request.n_new)
            context_rewind(context);
    }
    return span;
}

/* A draft is not worth a preemption. The row after it must be in reach too, since a recurrent model
 * runs that one together with the accepted tokens. */
static bool make_room_for_draft(struct scheduler *scheduler, struct sequence *sequence)
{
    int n_tokens = sequence_n_runnable(sequence) + sequence->n_draft;

    return n_tokens < context_reach(&sequence->context, &scheduler->cache) &&
           context_grow(&sequence->context, &scheduler->cache, n_tokens);
}

/* Oldest first, but with those of one overlay together, since a backend runs that once for each
 * unbroken run of its rows. Returns their count. */
static int list_decoding(struct scheduler *scheduler)
{
    struct sequence **list = scheduler->decoding;
    int n = 0;

    for (int i = 0; i < scheduler->n_ready; i++) {
        struct sequence *sequence = scheduler->ready[i];

        if (!is_decoding(sequence))
            continue;

        int at = n++;

        for (; at > 0 && list[at - 1]->request.overlay > sequence->request.overlay; at--)
            list[at] = list[at - 1];
        list[at] = sequence;
    }
    return n;
}

static int add_decoding(struct scheduler *scheduler, struct step *step, struct error *err)
{
    int n_rows = n_rows_due(scheduler, scheduler->ready, scheduler->n_ready);
    int n_spare_rows = drafter_spare_rows(scheduler->drafter, n_rows);

    if (n_spare_rows > 0 && drafter_propose(scheduler->drafter, scheduler->decoding,
                                            list_decoding(scheduler), n_spare_rows, err) < 0)
        return -1;

    /* The drafter has used up its list. */
    for (int i = 0, n = list_decoding(scheduler); i < n; i++) {
        struct sequence *sequence = scheduler->decoding[i];

        if (sequence->n_draft > 0 && !make_room_for_draft(scheduler, sequence))
            drafter_settle(scheduler->drafter, sequence, 0, 0);
        add_span(scheduler, step, sequence, n_rows_behind(sequence), sequence->n_draft);
    }
    return 0;
}

static void add_prefill(struct scheduler *scheduler, struct step *step, struct sequence *sequence,
                        struct budget *budget)
{
    int n_before_pick = sequence_pick_position(sequence) - sequence->context.n_computed;
    int n_behind = n_rows_behind(sequence);
    int n_rows = MIN(MIN(n_behind, budget->n_rows), n_before_pick + budget->n_picks);

    n_rows = context_cut_span(&sequence->context, &scheduler->cache, n_rows);
    /* A newcomer waits until the prompts before it have been laid down, so as to share them. */
    if (n_rows < n_behind)
        budget->admitting = false;
    if (n_rows == 0)
        return;

    struct span span = add_span(scheduler, step, sequence, n_rows, 0);

    /* A snapshot cannot be read in the step that writes it. */
    if (span.state_out != sequence->context.state)
        budget->admitting = false;
    budget->n_rows -= n_rows;
    budget->n_picks -= MAX(0, n_rows - n_before_pick);
}

static struct sequence *admit(struct scheduler *scheduler)
{
    struct sequence *sequence = scheduler->first_waiting;

    if (scheduler->n_waiting == 0 || scheduler->n_running == scheduler->config->n_slots)
        return NULL;

    struct context_demand demand = {
        .tokens = sequence->tokens,
        .n_shareable = sequence_pick_position(sequence),
        .n_tokens = sequence_n_runnable(sequence),
        .max_tokens = sequence_max_tokens(sequence),
        .n_spare_pages = scheduler->n_running,
        .n_followed = sequence->next ? sequence_common_prefix(sequence, sequence->next) : 0,
        .overlay = sequence->request.overlay,
    };

    scheduler->short_of_memory = !context_open(&sequence->context, &scheduler->cache, &demand);
    if (scheduler->short_of_memory)
        return NULL;
    if (!sequence->begun) {
        scheduler->stats->prompt_tokens += (uint64_t)sequence_n_final(sequence);
        scheduler->stats->shared_prompt_tokens += (uint64_t)sequence->context.n_computed;
    }
    sequence->begun = true;
    sequence->caught_up = false;
    return scheduler->running[scheduler->n_running++] = pop_waiting(scheduler);
}

static bool any_prefilling(const struct scheduler *scheduler)
{
    for (int i = 0; i < scheduler->n_running; i++)
        if (!scheduler->running[i]->caught_up && n_rows_behind(scheduler->running[i]) > 0)
            return true;
    return false;
}

int scheduler_fill(struct scheduler *scheduler, struct step *step, int n_in_flight,
                   struct error *err)
{
    const struct engine_config *config = scheduler->config;
    bool bucketed = config->mode == ENGINE_BUCKETED;
    struct budget budget = {
        .n_rows = config->prefill_chunk,
        .n_newcomers = howmany(config->n_slots, scheduler->n_cards),
        .admitting = !bucketed,
    };

    scheduler->cache.step++;
    if (bucketed && scheduler->n_running == 0)
        while (admit(scheduler))
            continue;
    grow_running(scheduler);
    if (scheduler->n_cards > 1)
        share_out(scheduler, scheduler->n_cards - n_in_flight);
    if (!(bucketed && any_prefilling(scheduler)) && add_decoding(scheduler, step, err) < 0)
        return -1;
    budget.n_picks = step->model->limits.max_picks - step->batch.n_picks;
    for (int i = 0; i < scheduler->n_ready; i++)
        if (!scheduler->ready[i]->caught_up)
            add_prefill(scheduler, step, scheduler->ready[i], &budget);
    while (budget.admitting && budget.n_rows > 0 && budget.n_picks > 0 &&
           budget.n_newcomers-- > 0) {
        struct sequence *sequence = admit(scheduler);

        if (!sequence)
            break;
        add_prefill(scheduler, step, sequence, &budget);
    }
    return 0;
}
