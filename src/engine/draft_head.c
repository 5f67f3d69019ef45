#include "engine/draft_head.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

struct draft_head {
    const struct engine_model *model;
    struct cache *cache;
    bool no_graphs;
    struct step step;
    size_t width;
    float *entering, *leaving; /* [max_rows][width]; the model's steps also leave theirs here */
    int *n_wanted;             /* [n_slots]: for each span of a step that guesses */
};

struct draft_head *draft_head_new(const struct engine_model *head, struct cache *cache,
                                  const struct engine_config *config)
{
    struct draft_head *draft = xcalloc(1, sizeof *draft);

    *draft = (struct draft_head){head, cache, config->no_graphs, .width = (size_t)head->head_width};
    step_init(&draft->step, head);
    draft->entering = xcalloc((size_t)head->limits.max_rows, draft->width * sizeof(float));
    draft->leaving = xcalloc((size_t)head->limits.max_rows, draft->width * sizeof(float));
    draft->n_wanted = xcalloc((size_t)config->n_slots, sizeof *draft->n_wanted);
    return draft;
}

void draft_head_free(struct draft_head *draft)
{
    if (!draft)
        return;
    step_release(&draft->step);
    free(draft->entering);
    free(draft->leaving);
    free(draft->n_wanted);
    free(draft);
}

float *draft_head_room(const struct draft_head *draft)
{
    return draft->leaving;
}

static float *row_left(const struct draft_head *draft, int row)
{
    return draft->leaving + (size_t)row * draft->width;
}

/* Until run_step, a span stands at the position of its tokens, as picks and masks need it. */
static void add_rows(struct draft_head *draft, struct sequence *sequence, int position, int n_rows,
                     const float *hidden)
{
    struct span span = {
        .n_rows = n_rows,
        .position = position + 1,
        .pages = sequence->context.pages,
        .state_in = STATE_NONE,
        .state_out = STATE_NONE,
        .n_settled = n_rows,
    };

    memcpy(draft->entering + (size_t)draft->step.batch.n_rows * draft->width, hidden,
           (size_t)n_rows * draft->width * sizeof *hidden);
    step_add_span(&draft->step, sequence, span);
}

static int run_step(const struct pick_result **results, struct draft_head *draft, struct error *err)
{
    struct backend *backend = draft->model->backend;
    struct step *step = &draft->step;

    for (int i = 0; i < step->batch.n_spans; i++)
        step->spans[i].position--;

    /* An adapter may have added tokens, and a pick may be invalid. */
    for (int i = 0; i < step->batch.n_rows; i++)
        if (step->tokens[i] < 0 || step->tokens[i] >= draft->model->n_vocab)
            step->tokens[i] = 0;
    step->batch.no_graph = draft->no_graphs;
    step->batch.entering = draft->entering;
    step->batch.leaving = step->batch.n_picks > 0 ? draft->leaving : NULL;
    if (backend->ops->submit(backend, &step->batch, err) < 0 ||
        backend->ops->wait(results, backend, err) < 0)
        return error_prefix(err, "MTP head");
    return 0;
}

/* Adds the rows of SPAN, but for those of a draft that was wrong. Its last rows have the picks. */
static void follow_span(struct draft_head *draft, const struct span *span,
                        const struct step_entry *entry, const struct pick_result *results)
{
    struct sequence *sequence = entry->sequence;
    int n_rows = span->n_rows - entry->n_draft;
    int last_pick = entry->first_pick + entry->n_picks - entry->n_draft - 1;

    while (n_rows < span->n_rows &&
           results[last_pick].token == sequence->tokens[span->position + n_rows]) {
        n_rows++;
        last_pick++;
    }
    add_rows(draft, sequence, span->position, n_rows, row_left(draft, span->first_row));
    if (span->position + n_rows < sequence_n_final(sequence))
        return;
    draft->step.tokens[draft->step.batch.n_rows - 1] = results[last_pick].token;
    free(sequence->hidden);
    sequence->hidden =
        xmemdup(row_left(draft, span->first_row + n_rows - 1), draft->width * sizeof(float));
}

/* While its step was in flight, a sequence may have ended, or in a pipeline been preempted. */
static bool has_pages(const struct sequence *sequence, const struct span *span)
{
    return sequence && sequence->context.n_pages >= pages_for(span->position + span->n_rows);
}

int draft_head_follow(struct draft_head *draft, const struct step *step,
                      const struct pick_result *results, struct error *err)
{
    step_clear(&draft->step);
    for (int i = 0; i < step->batch.n_spans; i++)
        if (has_pages(step->entries[i].sequence, &step->spans[i]))
            follow_span(draft, &step->spans[i], &step->entries[i], results);
    return draft->step.batch.n_rows > 0 ? run_step(&results, draft, err) : 0;
}

static void add_guess(struct draft_head *draft, struct draft_order order, const float *hidden)
{
    int last = sequence_n_final(order.sequence) + order.sequence->n_draft - 1;

    draft->n_wanted[draft->step.batch.n_spans] = order.n_wanted;
    add_rows(draft, order.sequence, last - 1, 1, hidden);
    step_add_pick(&draft->step, order.sequence, last, false);
}

/* Takes each sequence's token, and fills the step anew, in place, with those that go on. */
static void take_guesses(struct draft_head *draft, const struct pick_result *results)
{
    int n_guesses = draft->step.batch.n_spans;

    step_clear(&draft->step);
    for (int i = 0; i < n_guesses; i++) {
        struct sequence *sequence = draft->step.entries[i].sequence;

        if (results[i].token == TOKEN_INVALID)
            continue;
        sequence->tokens[sequence_n_final(sequence) + sequence->n_draft++] = results[i].token;
        if (sequence->n_draft < draft->n_wanted[i])
            add_guess(draft, (struct draft_order){sequence, draft->n_wanted[i]},
                      row_left(draft, i));
    }
}

int draft_head_propose(struct draft_head *draft, const struct draft_order *orders, int n_orders,
                       struct error *err)
{
    const struct pick_result *results;

    step_clear(&draft->step);
    for (int i = 0; i < n_orders; i++) {
        struct sequence *sequence = orders[i].sequence;
        int n_tokens = sequence_n_final(sequence) + orders[i].n_wanted;

        if (context_grow(&sequence->context, draft->cache, n_tokens))
            add_guess(draft, orders[i], sequence->hidden);
    }
    while (draft->step.batch.n_rows > 0) {
        if (run_step(&results, draft, err) < 0)
            return -1;
        take_guesses(draft, results);
    }
    return 0;
}
