#include "engine/drafter.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "engine/draft_head.h"
#include "engine/lookup.h"
#include "engine/step_cost.h"

/* Drafts are told apart by how promising they look: a lookup by the length and the place of its
 * match, a model's by whether its last draft for the sequence held. */
enum {
    N_LENGTH_CLASSES = 5,
    N_CLASSES = 2 * N_LENGTH_CLASSES,
    FIRST_PROBE_GAP = 4
};

#define FREE_ROWS_COST 1.5   /* first guess: of a backend's free rows, over the fixed cost */
#define MAX_ROWS_COST 2.0    /* a step whose rows cost this much more has too little to gain */
#define BREAK_EVEN 0.9       /* a token that about pays for itself is drafted */
#define EXPECTED_SAVING 0.3  /* for each token left, against which catching up is weighed */
#define MEMORY 0.95          /* what is left of the counts after a round */
#define SMALL_STEP_FLOPS 2e7 /* below this, a step is bound by its overheads */

/* How often a token is accepted once those before it were. */
struct odds {
    double n_accepted, n_rejected;
    int n_skipped, probe_gap; /* a class that does not pay is tried again, ever more rarely */
};

struct stage {
    struct draft_model *model; /* NULL for lookup, and for the head */
    double step_cost;          /* of the model, over the fixed cost of a step */
    struct odds odds[N_CLASSES];
};

struct drafter {
    const struct engine_config *config;
    int n_vocab;
    bool recurrent;
    bool is_timed; /* the steps of a very small model are too short to be timed */
    struct step_cost cost;
    struct lookup lookup;
    struct draft_head *head; /* or NULL */
    int head_stage;
    struct stage stages[ENGINE_MAX_STAGES];
    struct engine_stage_stats *stats;
    struct draft_order *orders; /* [n_slots] */
};

/* What holds for every sequence of one step. */
struct round {
    int n_sequences, n_spare_rows;
    double cost;     /* of the step without drafts, over its fixed cost; so is the next */
    double row_cost; /* of one more row for each sequence */
};

/* Before any draft has been checked, a longer match is taken to hold more often. */
static struct odds first_odds(const struct engine_model *model, int class)
{
    static const double rates[N_LENGTH_CLASSES] = {0.3, 0.3, 0.45, 0.7, 0.85};
    double rate = model ? 1 : rates[class % N_LENGTH_CLASSES];

    return (struct odds){rate, 1 - rate, .probe_gap = FIRST_PROBE_GAP};
}

struct drafter *drafter_new(struct cache *cache, const struct engine_config *config,
                            struct engine_stage_stats *stats)
{
    const struct engine_model *model = cache->model;
    struct drafter *drafter = xcalloc(1, sizeof *drafter);
    double small_step_rows = SMALL_STEP_FLOPS / (model->cost.token_flops + model->cost.pick_flops);

    drafter->config = config;
    drafter->n_vocab = model->n_vocab;
    drafter->is_timed = small_step_rows < 1;
    drafter->cost = step_cost_guess(
        FREE_ROWS_COST / MAX(model->backend->info.free_rows, MIN(small_step_rows, 1024)));
    drafter->recurrent = model->n_states > 0;
    drafter->stats = stats;
    drafter->orders = xcalloc((size_t)config->n_slots, sizeof *drafter->orders);
    for (int i = 0; i < config->n_stages; i++) {
        struct stage *stage = &drafter->stages[i];

        for (int j = 0; j < N_CLASSES; j++)
            stage->odds[j] = first_odds(config->stages[i], j);
        if (!config->stages[i])
            continue;
        stage->step_cost = config->stages[i]->cost.read_bytes / model->cost.read_bytes;
        if (config->stages[i]->head_width > 0) {
            drafter->head = draft_head_new(config->stages[i], cache, config);
            drafter->head_stage = i;
        } else {
            stage->model = draft_model_new(config->stages[i], i, config);
        }
    }
    return drafter;
}

void drafter_free(struct drafter *drafter)
{
    if (!drafter)
        return;
    for (int i = 0; i < drafter->config->n_stages; i++)
        draft_model_free(drafter->stages[i].model);
    draft_head_free(drafter->head);
    lookup_release(&drafter->lookup);
    free(drafter->orders);
    free(drafter);
}

int drafter_spare_rows(const struct drafter *drafter, int n_rows)
{
    if (drafter->config->n_stages == 0)
        return 0;
    if (drafter->config->always_draft)
        return DRAFTER_MAX_ROWS;
    return drafter->cost.share * n_rows < MAX_ROWS_COST ? DRAFTER_MAX_ROWS : 0;
}

void drafter_time_step(struct drafter *drafter, const struct batch *batch, double seconds)
{
    bool is_decoding = 2 * batch->n_picks >= batch->n_rows;

    if (drafter->config->n_stages > 0 && drafter->is_timed && is_decoding)
        step_cost_learn(&drafter->cost, batch->n_rows, seconds);
}

float *drafter_hidden_room(const struct drafter *drafter)
{
    return drafter->head ? draft_head_room(drafter->head) : NULL;
}

int drafter_follow(struct drafter *drafter, const struct step *step,
                   const struct pick_result *results, struct error *err)
{
    if (!drafter->head)
        return 0;

    double start = clock_seconds();
    int result = draft_head_follow(drafter->head, step, results, err);

    drafter->stats[drafter->head_stage].seconds += clock_seconds() - start;
    return result;
}

/* Adds tokens while each raises the tokens gained for the time spent. */
static int paying_length(const struct odds *odds, double token_cost, int max_length)
{
    double rate = odds->n_accepted / (odds->n_accepted + odds->n_rejected);
    double survival = rate;
    double gain = 1;
    int length = 0;

    while (length < max_length &&
           survival * (1 + length * token_cost) >= BREAK_EVEN * gain * token_cost) {
        gain += survival;
        survival *= rate;
        length++;
    }
    return length;
}

static int choose_length(struct drafter *drafter, struct stage *stage, struct sequence *sequence,
                         const struct round *round)
{
    const struct engine_config *config = drafter->config;
    struct odds *odds = &stage->odds[sequence->draft_class];
    int n_left = sequence->request.n_new - sequence->n_reported - 1;
    int max_length = MIN(MIN(config->draft_tokens, n_left), round->n_spare_rows);

    if (config->always_draft || max_length == 0)
        return max_length;
    if (stage->model && stage->step_cost * draft_model_lag(stage->model, sequence) >
                            EXPECTED_SAVING * n_left / drafter->cost.share)
        return 0;

    int fair_share = (round->n_spare_rows + round->n_sequences - 1) / round->n_sequences;
    int length = paying_length(odds, (stage->step_cost + round->row_cost) / round->cost,
                               MIN(max_length, fair_share));

    if (length > 0) {
        odds->probe_gap = FIRST_PROBE_GAP;
    } else if (++odds->n_skipped >= odds->probe_gap * round->n_sequences) {
        odds->n_skipped = 0;
        odds->probe_gap = MIN(odds->probe_gap * 2, stage->model ? 4096 : 32);
        length = 1;
    }
    return length;
}

static int class_of(struct lookup_match match)
{
    return (match.length > 1) + (match.length > 2) + (match.length >= 6) +
           (match.length == LOOKUP_MAX_MATCH) + N_LENGTH_CLASSES * match.is_in_answer;
}

static void propose_by_lookup(struct drafter *drafter, struct stage *stage,
                              struct sequence **sequences, int n_sequences, struct round *round)
{
    for (int i = 0; i < n_sequences; i++) {
        struct sequence *sequence = sequences[i];
        struct lookup_match match = lookup_find(&drafter->lookup, sequence);

        if (match.length == 0)
            continue;
        sequence->draft_class = class_of(match);
        sequence->n_draft = lookup_draft(sequence, choose_length(drafter, stage, sequence, round));
        round->n_spare_rows -= sequence->n_draft;
    }
}

/* A round in which it catches up on a prompt says little of the next, and counts for little. */
static void time_model(const struct drafter *drafter, struct stage *stage, int n_steps,
                       double seconds)
{
    if (n_steps == 0 || drafter->cost.fixed == 0)
        return;

    double measured = MIN(seconds / n_steps / drafter->cost.fixed, 2 * stage->step_cost);

    stage->step_cost += (1 - MEMORY) * 2 * (measured - stage->step_cost);
}

/* A draft model may have more rows of padding among its embeddings than the model has. */
static void cut_at_unknown_id(struct sequence *sequence, int n_vocab)
{
    const int32_t *draft = sequence->tokens + sequence_n_final(sequence);
    int n = 0;

    while (n < sequence->n_draft && draft[n] < n_vocab)
        n++;
    sequence->n_draft = n;
}

static int propose_from_model(struct drafter *drafter, struct stage *stage,
                              struct sequence **sequences, int n_sequences, struct round *round,
                              struct error *err)
{
    struct round left = *round;
    int n_orders = 0, longest = 0;

    for (int i = 0; i < n_sequences; i++) {
        sequences[i]->draft_class = sequences[i]->last_draft_held;

        int length = choose_length(drafter, stage, sequences[i], &left);

        if (length > 0)
            drafter->orders[n_orders++] = (struct draft_order){sequences[i], length};
        left.n_spare_rows -= length;
        longest = MAX(longest, length);
    }

    double start = clock_seconds();

    if ((stage->model ? draft_model_propose(stage->model, drafter->orders, n_orders, err)
                      : draft_head_propose(drafter->head, drafter->orders, n_orders, err)) < 0)
        return -1;
    time_model(drafter, stage, longest, clock_seconds() - start);
    for (int i = 0; i < n_orders; i++) {
        cut_at_unknown_id(drafter->orders[i].sequence, drafter->n_vocab);
        round->n_spare_rows -= drafter->orders[i].sequence->n_draft;
    }
    return 0;
}

/* Keeps in SEQUENCES those that STAGE gave no draft, and returns their number. */
static int keep_unserved(struct sequence **sequences, int n_sequences, int stage)
{
    int n_kept = 0;

    for (int i = 0; i < n_sequences; i++) {
        if (sequences[i]->n_draft > 0)
            sequences[i]->draft_stage = stage;
        else
            sequences[n_kept++] = sequences[i];
    }
    return n_kept;
}

int drafter_propose(struct drafter *drafter, struct sequence **sequences, int n_sequences,
                    int n_spare_rows, struct error *err)
{
    /* A recurrent model runs an accepted token a second time, to settle its state. */
    double rows_cost = drafter->cost.share * n_sequences;
    struct round round = {n_sequences, n_spare_rows, 1 + rows_cost,
                          rows_cost * (drafter->recurrent ? 2 : 1)};

    for (int i = 0; i < drafter->config->n_stages && n_sequences > 0; i++) {
        struct stage *stage = &drafter->stages[i];
        double start = clock_seconds();

        if (!drafter->config->stages[i])
            propose_by_lookup(drafter, stage, sequences, n_sequences, &round);
        else if (propose_from_model(drafter, stage, sequences, n_sequences, &round, err) < 0)
            return -1;
        n_sequences = keep_unserved(sequences, n_sequences, i);
        drafter->stats[i].seconds += clock_seconds() - start;
    }
    return 0;
}

void drafter_settle(struct drafter *drafter, struct sequence *sequence, int n_checked,
                    int n_accepted)
{
    struct stage *stage = &drafter->stages[sequence->draft_stage];
    struct engine_stage_stats *stats = &drafter->stats[sequence->draft_stage];
    struct odds *odds = &stage->odds[sequence->draft_class];

    if (n_checked > 0) {
        stats->n_rounds++;
        for (int i = 0; i < n_checked; i++) {
            stats->n_drafted[i]++;
            stats->n_accepted[i] += i < n_accepted;
        }
        odds->n_accepted = odds->n_accepted * MEMORY + n_accepted;
        odds->n_rejected = odds->n_rejected * MEMORY + (n_accepted < n_checked);
        sequence->last_draft_held = n_accepted == n_checked;
    }
    if (stage->model)
        draft_model_settle(stage->model, sequence, n_accepted);
    sequence->n_draft = 0;
}

void drafter_forget(struct drafter *drafter, struct sequence *sequence)
{
    for (int i = 0; i < drafter->config->n_stages; i++)
        if (drafter->stages[i].model)
            draft_model_forget(drafter->stages[i].model, sequence);
    lookup_forget(&drafter->lookup, sequence);
    free(sequence->hidden);
    sequence->hidden = NULL;
    sequence->n_draft = 0;
}
