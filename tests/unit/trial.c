#include "tests/unit/trial.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "kernels/math.h"
#include "tests/unit/dice.h"
#include "tests/unit/scalar.h"

enum {
    N_SEQUENCES = 4,
    N_STATES = 2 * N_SEQUENCES
};

struct sequence {
    int n_tokens;
    int32_t *tokens;
    float *logits; /* as expected */

    /* Of the subject that is running. */
    int32_t *pages, *window_pages;
    int n_done, state;
};

struct session {
    const struct model_trial *trial;
    const struct plan *plan;
    struct dice dice;
    struct sequence sequences[N_SEQUENCES];
    int n_shared;   /* tokens that the second sequence reads from the first one's pages */
    int32_t poison; /* the token whose embedding is NaN, or -1 */
    int n_pages;    /* for each sequence */
    struct backend *backend;

    /* The step that is being built. */
    struct batch batch;
    struct span spans[N_SEQUENCES];
    int32_t *tokens;
    struct pick *picks;
    const float **expected; /* for each pick; NULL if it must be invalid */
    float *logits;
};

int subject_start(struct backend **out, const struct subject *subject, const struct plan *plan,
                  const struct backend_limits *limits, int n_pages, int n_states, struct error *err)
{
    *out = NULL;
    if (subject->open(out, &subject->options, err) < 0 ||
        (*out)->ops->load(*out, plan, limits, err) < 0 ||
        (*out)->ops->reserve(*out, n_pages, n_states, err) < 0)
        return -1;
    return (*out)->info.window > 0 ? (*out)->ops->reserve_window(*out, n_pages, err) : 0;
}

int subject_blame(const struct subject *subject, struct error *err)
{
    const struct backend_options *options = &subject->options;

    return error_prefix(err, "%s kernels, %d threads, %s attention",
                        options->kernels ? options->kernels : "default", options->n_threads,
                        options->reference_attention ? "reference" : "paged");
}

/* Bytes of all ones are NaN in every dtype. */
static int32_t poison_last_embedding(const struct plan *plan)
{
    const struct matrix *table = &plan->matrices[plan->ops[0].embed.table];
    size_t row_bytes = table->n_in * dtype_bytes(table->dtype);

    memset((char *)table->parts[0].data + (table->n_out - 1) * row_bytes, 0xff, row_bytes);
    return table->n_out - 1;
}

static struct backend_options options_for(const struct model_trial *trial,
                                          struct backend_options options)
{
    options.numerics = trial->block ? NUMERICS_BLOCK : NUMERICS_EXACT;
    options.kv_dtype = trial->kv_dtype;
    options.int8 = trial->int8;
    return options;
}

static void roll_sequences(struct session *session)
{
    const struct model_trial *trial = session->trial;
    const struct backend_options options = options_for(trial, (struct backend_options){0});
    struct dice *dice = &session->dice;

    for (int s = 0; s < N_SEQUENCES; s++) {
        struct sequence *sequence = &session->sequences[s];
        int n = s == 0 ? trial->n_tokens : dice_between(dice, 1, trial->n_tokens / (2 * s) + 1);

        sequence->n_tokens = n;
        sequence->tokens = xcalloc(n, sizeof *sequence->tokens);
        sequence->pages = xcalloc(session->n_pages, sizeof *sequence->pages);
        sequence->window_pages = xcalloc(session->n_pages, sizeof *sequence->pages);
        for (int i = 0; i < n; i++)
            sequence->tokens[i] = dice_between(dice, 0, session->plan->n_vocab - 2);
        if (s == 1 && session->plan->recurrence.n_layers == 0) {
            session->n_shared = dice_between(dice, 0, (n - 1) / PAGE_TOKENS) * PAGE_TOKENS;
            memcpy(sequence->tokens, session->sequences[0].tokens,
                   session->n_shared * sizeof *sequence->tokens);
        }
        sequence->logits = scalar_logits(session->plan, &options, sequence->tokens, n);
    }
}

static void deal_pages(struct session *session)
{
    int n = N_SEQUENCES * session->n_pages;
    int32_t *deck = xcalloc(n, sizeof *deck);

    for (int i = 0; i < n; i++) {
        int other = dice_between(&session->dice, 0, i);

        deck[i] = deck[other];
        deck[other] = i;
    }
    for (int s = 0; s < N_SEQUENCES; s++) {
        struct sequence *sequence = &session->sequences[s];

        memcpy(sequence->pages, deck + (size_t)s * session->n_pages,
               session->n_pages * sizeof *deck);
        sequence->n_done = s == 1 ? session->n_shared : 0;
        sequence->state = STATE_NONE;
    }
    memcpy(session->sequences[1].pages, deck, session->n_shared / PAGE_TOKENS * sizeof *deck);
    free(deck);
}

static int compare_pick(const struct session *session, int i, int32_t token, struct error *err)
{
    const float *expected = session->expected[i];
    const float *logits = session->picks[i].logits;
    int n = plan_n_logits(session->plan);
    int best = 0;

    if (!expected)
        return token == TOKEN_INVALID ? 0 : error_set(err, 1, "picked %d from NaN", token);
    for (int id = 0; id < n; id++) {
        if (!isfinite(logits[id]) || exact_bits(logits[id]) != exact_bits(expected[id]))
            return error_set(err, 1, "row %d of %d, id %d: logit %a, expected %a",
                             session->picks[i].row, session->batch.n_rows, id, logits[id],
                             expected[id]);
        best = expected[id] > expected[best] ? id : best;
    }
    return token == best ? 0 : error_set(err, 1, "picked %d, expected %d", token, best);
}

static int run_step(struct session *session, struct error *err)
{
    struct backend *backend = session->backend;
    const struct pick_result *results;

    if (backend->ops->submit(backend, &session->batch, err) < 0 ||
        backend->ops->wait(&results, backend, err) < 0)
        return -1;
    for (int i = 0; i < session->batch.n_picks; i++)
        if (compare_pick(session, i, results[i].token, err) < 0)
            return -1;
    session->batch.n_rows = session->batch.n_spans = session->batch.n_picks = 0;
    return 0;
}

/* Leaves NaN in every slot of every page, and in every state. */
static int spread_poison(struct session *session, struct error *err)
{
    int n_states = session->plan->recurrence.n_layers > 0 ? N_STATES : 0;

    for (int i = 0; i < PAGE_TOKENS; i++)
        session->tokens[i] = session->poison;
    for (int32_t page = 0; page < N_SEQUENCES * session->n_pages; page++) {
        int state = n_states ? page % n_states : STATE_NONE;

        session->spans[0] =
            (struct span){0, PAGE_TOKENS, 0, &page, &page, STATE_NONE, state, PAGE_TOKENS};
        session->batch.n_rows = PAGE_TOKENS;
        session->batch.n_spans = 1;
        if (run_step(session, err) < 0)
            return -1;
    }
    return 0;
}

static void add_pick(struct session *session, int row, const float *expected)
{
    int i = session->batch.n_picks++;

    session->expected[i] = expected;
    session->picks[i] = (struct pick){
        .row = row,
        .sampling = SAMPLING_GREEDY,
        .target = TARGET_PICKED,
        .logits = session->logits + (size_t)i * plan_n_logits(session->plan),
    };
}

/* Other pages than those of the first table, and none behind the window. */
static const int32_t *list_window_pages(const struct session *session, struct sequence *sequence)
{
    int first = page_first_seen(sequence->n_done, session->backend->info.window);

    for (int i = 0; i < session->n_pages; i++)
        sequence->window_pages[i] =
            i < first ? PAGE_NONE : N_SEQUENCES * session->n_pages - 1 - sequence->pages[i];
    return sequence->window_pages;
}

static void add_span(struct session *session, int s, int n_rows)
{
    struct sequence *sequence = &session->sequences[s];
    struct dice *dice = &session->dice;
    bool drafts = dice_one_in(dice, 3) && (s > 0 || sequence->n_done >= session->n_shared);
    int n_settled = drafts ? dice_between(dice, (n_rows + 1) / 2, n_rows) : n_rows;
    int n_clean = session->poison >= 0 ? dice_between(dice, n_settled, n_rows) : n_rows;
    int state = session->plan->recurrence.n_layers ? 2 * s + dice_one_in(dice, 2) : STATE_NONE;
    bool picks = !dice_one_in(dice, 5);

    session->spans[session->batch.n_spans++] = (struct span){
        .first_row = session->batch.n_rows,
        .n_rows = n_rows,
        .position = sequence->n_done,
        .pages = sequence->pages,
        .window_pages = list_window_pages(session, sequence),
        .state_in = sequence->state,
        .state_out = state,
        .n_settled = n_settled,
    };
    for (int i = 0; i < n_rows; i++) {
        size_t position = sequence->n_done + i;
        int row = session->batch.n_rows++;

        session->tokens[row] = i < n_clean ? sequence->tokens[position] : session->poison;
        if (picks && i <= n_clean && !dice_one_in(dice, 4))
            add_pick(session, row,
                     i < n_clean ? sequence->logits + position * plan_n_logits(session->plan)
                                 : NULL);
    }
    sequence->n_done += n_settled;
    sequence->state = state;
}

/* Returns whether any sequence had tokens left. */
static bool build_step(struct session *session)
{
    int longest = dice_one_in(&session->dice, 2) ? session->trial->max_rows : 3;

    for (int s = 0; s < N_SEQUENCES; s++) {
        const struct sequence *sequence = &session->sequences[s];
        int room = (int)size_min(session->trial->max_rows - session->batch.n_rows,
                                 sequence->n_tokens - sequence->n_done);

        if (room > 0 && (s != 1 || session->sequences[0].n_done >= session->n_shared))
            add_span(session, s, (int)size_min(room, dice_between(&session->dice, 1, longest)));
    }
    return session->batch.n_rows > 0;
}

static int try_subject(struct session *session, struct subject subject, struct error *err)
{
    const struct model_trial *trial = session->trial;
    int max_rows = (int)size_max(trial->max_rows, PAGE_TOKENS);
    struct backend_limits limits = {max_rows, N_SEQUENCES, max_rows, 0, trial->n_tokens};
    int n_states = session->plan->recurrence.n_layers > 0 ? N_STATES : 0;

    subject.options = options_for(trial, subject.options);
    deal_pages(session);

    int result = subject_start(&session->backend, &subject, session->plan, &limits,
                               N_SEQUENCES * session->n_pages, n_states, err);

    if (result == 0 && session->poison >= 0)
        result = spread_poison(session, err);
    while (result == 0 && build_step(session))
        result = run_step(session, err);
    backend_close(session->backend);
    return result < 0 ? subject_blame(&subject, err) : 0;
}

static void session_release(struct session *session)
{
    for (int s = 0; s < N_SEQUENCES; s++) {
        free(session->sequences[s].tokens);
        free(session->sequences[s].logits);
        free(session->sequences[s].pages);
        free(session->sequences[s].window_pages);
    }
    free(session->tokens);
    free(session->picks);
    free(session->expected);
    free(session->logits);
}

int trial_run_model(const struct model_trial *trial, const struct subject *subjects, int n_subjects,
                    struct error *err)
{
    struct synthetic *model = trial_new_model(trial);
    size_t max_rows = size_max(trial->max_rows, PAGE_TOKENS);
    struct session session = {
        .trial = trial,
        .plan = &model->plan,
        .dice = {~trial->seed},
        .poison = trial->shape.tied ? -1 : poison_last_embedding(&model->plan),
        .n_pages = (int)size_ceil_div(trial->n_tokens, PAGE_TOKENS),
        .tokens = xcalloc(max_rows, sizeof *session.tokens),
        .picks = xcalloc(max_rows, sizeof *session.picks),
        .expected = xcalloc(max_rows, sizeof *session.expected),
        .logits = xcalloc(max_rows * plan_n_logits(&model->plan), sizeof *session.logits),
    };
    int result = 0;

    session.batch =
        (struct batch){.tokens = session.tokens, .spans = session.spans, .picks = session.picks};
    roll_sequences(&session);
    for (int i = 0; result == 0 && i < n_subjects; i++)
        result = try_subject(&session, subjects[i], err);
    session_release(&session);
    synthetic_free(model);
    if (result < 0)
        return error_prefix(err, "%s, seed %llu", trial->shape.family->name,
                            (unsigned long long)trial->seed);
    return 0;
}
