#include "engine/draft_model.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"

/* An order being served. */
struct guess {
    struct sequence *sequence;
    struct context *context; /* advances through the final tokens */
    struct context branch;   /* then through the guessed ones */
    bool branched;
    int n_wanted;
};

struct draft_model {
    const struct engine_model *model;
    int stage;
    bool no_graphs;
    struct cache cache;
    struct step step;
    struct guess *guesses;   /* [n_slots] */
    struct guess **stepping; /* [n_slots]: whose each span of the step is */
};

struct draft_model *draft_model_new(const struct engine_model *model, int stage,
                                    const struct engine_config *config)
{
    struct draft_model *draft = xcalloc(1, sizeof *draft);

    draft->model = model;
    draft->stage = stage;
    draft->no_graphs = config->no_graphs;
    cache_init(&draft->cache, model, config->prefix_cache, false, config->scatter_pages);
    step_init(&draft->step, model);
    draft->guesses = xcalloc((size_t)config->n_slots, sizeof *draft->guesses);
    draft->stepping = xcalloc((size_t)config->n_slots, sizeof(struct guess *));
    return draft;
}

void draft_model_free(struct draft_model *draft)
{
    if (!draft)
        return;
    cache_release(&draft->cache);
    step_release(&draft->step);
    free(draft->guesses);
    free(draft->stepping);
    free(draft);
}

int draft_model_lag(const struct draft_model *draft, const struct sequence *sequence)
{
    return sequence_n_final(sequence) - sequence->stage_contexts[draft->stage].n_computed;
}

/* The draft model may have a shorter context, or fewer rows of padding among its embeddings. */
static bool can_follow(const struct draft_model *draft, const struct guess *guess)
{
    int n_final = sequence_n_final(guess->sequence);

    for (int i = guess->context->n_computed; i < n_final; i++)
        if (guess->sequence->tokens[i] >= draft->model->n_vocab)
            return false;
    return n_final + guess->n_wanted - 1 <= draft->model->limits.max_positions;
}

static bool make_room(struct draft_model *draft, const struct guess *guess)
{
    int n_final = sequence_n_final(guess->sequence);
    struct context_demand demand = {
        .tokens = guess->sequence->tokens,
        .n_shareable = n_final - 1,
        .n_tokens = n_final + guess->n_wanted - 1,
        .max_tokens = sequence_max_tokens(guess->sequence),
    };

    if (context_is_open(guess->context))
        return context_grow(guess->context, &draft->cache, demand.n_tokens);
    return context_open(guess->context, &draft->cache, &demand);
}

/* What the next span advances, or NULL if memory is short. */
static struct context *next_context(struct draft_model *draft, struct guess *guess)
{
    if (guess->branched)
        return &guess->branch;
    if (!make_room(draft, guess))
        return NULL;
    if (guess->sequence->n_draft == 0)
        return guess->context;
    guess->branched = context_branch(&guess->branch, guess->context, &draft->cache);
    return guess->branched ? &guess->branch : NULL;
}

/* Adds the guess's next span, if it has one and the step has room. */
static void schedule(struct draft_model *draft, struct guess *guess)
{
    struct sequence *sequence = guess->sequence;
    struct step *step = &draft->step;
    int n_free_rows = draft->model->limits.max_rows - step->batch.n_rows;
    int n_final = sequence_n_final(sequence);

    if (sequence->n_draft >= guess->n_wanted || n_free_rows == 0)
        return;

    struct context *context = next_context(draft, guess);
    int reach = context_reach(guess->context, &draft->cache);

    if (!context || context->n_computed == reach) {
        guess->n_wanted = sequence->n_draft;
        return;
    }

    int end = n_final + sequence->n_draft;
    int n_rows = MIN(MIN(end, reach) - context->n_computed, n_free_rows);

    draft->stepping[step->batch.n_spans] = guess;
    step_add_span(step, sequence,
                  context_advance(context, &draft->cache, sequence->tokens, n_final, n_rows, 0));
    if (context->n_computed == end)
        step_add_pick(step, sequence, end - 1, false);
}

static int run_step(struct draft_model *draft, struct error *err)
{
    struct backend *backend = draft->model->backend;
    struct step *step = &draft->step;
    const struct pick_result *results;

    step->batch.no_graph = draft->no_graphs;
    if (backend->ops->submit(backend, &step->batch, err) < 0 ||
        backend->ops->wait(&results, backend, err) < 0)
        return error_prefix(err, "draft model");
    for (int i = 0; i < step->batch.n_spans; i++) {
        struct guess *guess = draft->stepping[i];
        struct sequence *sequence = guess->sequence;

        if (step->entries[i].n_picks == 0)
            continue;

        int32_t token = results[step->entries[i].first_pick].token;

        if (token == TOKEN_INVALID)
            guess->n_wanted = sequence->n_draft;
        else
            sequence->tokens[sequence_n_final(sequence) + sequence->n_draft++] = token;
    }
    step_clear(step);
    return 0;
}

int draft_model_propose(struct draft_model *draft, const struct draft_order *orders, int n_orders,
                        struct error *err)
{
    struct guess *guesses = draft->guesses;
    int n_guesses = 0;

    /* Each is opened as it is scheduled, so that it can share what those before it lay down. */
    for (int i = 0; i < n_orders; i++) {
        struct guess guess = {
            .sequence = orders[i].sequence,
            .context = &orders[i].sequence->stage_contexts[draft->stage],
            .n_wanted = orders[i].n_wanted,
        };

        if (can_follow(draft, &guess)) {
            guesses[n_guesses] = guess;
            schedule(draft, &guesses[n_guesses++]);
        }
    }
    while (draft->step.batch.n_rows > 0) {
        if (run_step(draft, err) < 0)
            return -1;
        for (int i = 0; i < n_guesses; i++)
            schedule(draft, &guesses[i]);
    }
    for (int i = 0; i < n_guesses; i++)
        if (guesses[i].branched)
            context_end_branch(&guesses[i].branch, &draft->cache);
    return 0;
}

void draft_model_settle(struct draft_model *draft, struct sequence *sequence, int n_accepted)
{
    struct context *context = &sequence->stage_contexts[draft->stage];

    /* The last guess was picked, but never run. */
    context_accept(context, &draft->cache,
                   context->n_computed + MIN(n_accepted, sequence->n_draft - 1));
}

void draft_model_forget(struct draft_model *draft, struct sequence *sequence)
{
    context_close(&sequence->stage_contexts[draft->stage], &draft->cache);
}
