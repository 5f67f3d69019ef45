#include "tests/unit/trial.h"

#include <float.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "kernels/math.h"
#include "tests/unit/dice.h"
#include "tests/unit/scalar.h"

enum row_kind {
    FLAT,
    PEAKED,
    TIED,
    EQUAL,
    RISING,
    EXTREME,
    BROKEN,
    N_ROW_KINDS
};

enum {
    MAX_TOP = 40,
    MAX_ADJUSTMENTS = 150
};

struct picking {
    struct plan plan;
    struct batch batch;
    float *table; /* [N_ROW_KINDS][n_vocab] */
    struct pick_result *expected;
    struct top_logprob *tops;
};

void trial_plan_of_logits(struct plan *out, const float *table, int n_rows, int n_vocab)
{
    struct matrix_part part = {.data = table, .dtype = DTYPE_F32, .n_out = n_rows};

    *out = (struct plan){.n_vocab = n_vocab};

    int rows = plan_add_buffer(out, n_vocab, false);
    int picked = plan_add_buffer(out, n_vocab, true);
    struct op_embed embed = {plan_add_matrix(out, n_vocab, &part, 1), PLAN_NONE};

    plan_add_op(out, (struct op){OP_EMBED, PLAN_NONE, rows, .embed = embed});
    plan_add_op(out, (struct op){OP_GATHER, rows, picked});
    plan_add_op(out, (struct op){OP_PICK, picked, PLAN_NONE});
}

static float roll_logit(enum row_kind kind, int id, struct dice *dice)
{
    static const float extremes[] = {FLT_MAX, -FLT_MAX, 1e30F, -1e30F, 1e-40F, 0, 1};
    float x = dice_share(dice);

    switch (kind) {
    case PEAKED:
        return -3 * exact_log(x + 0x1p-24F) - 20;
    case TIED:
        return (float)(int)(x * 5);
    case EQUAL:
        return -7;
    case RISING:
        return (float)id / 64;
    case EXTREME:
        return DICE_PICK(dice, extremes);
    default:
        return x;
    }
}

static float *roll_table(int n_vocab, struct dice *dice)
{
    static const float breaks[] = {NAN, INFINITY, -INFINITY};
    float *table = xcalloc((size_t)N_ROW_KINDS * n_vocab, sizeof *table);
    int broken = dice_one_in(dice, 2) ? n_vocab - 1 : dice_between(dice, 0, n_vocab - 1);

    for (int i = 0; i < N_ROW_KINDS * n_vocab; i++)
        table[i] = roll_logit(i / n_vocab, i % n_vocab, dice);
    table[BROKEN * n_vocab + broken] = DICE_PICK(dice, breaks);
    return table;
}

static void roll_rare_filters(struct sampling *sampling, struct dice *dice)
{
    static const float sigmas[] = {0, 0, 0, 0.5F, 3, 1e-20F, 1e30F};
    static const float shares[] = {0, 0, 0, 0, 0.999F, 0.9F, 0.3F, 1e-20F};

    sampling->top_n_sigma = DICE_PICK(dice, sigmas);
    sampling->tail_free = DICE_PICK(dice, shares);
    sampling->typical_p = DICE_PICK(dice, shares);
    sampling->mirostat = sampling->temperature > 0 ? dice_between(dice, 0, 2) : 0;
    sampling->mirostat_tau = 8 * dice_share(dice);
    sampling->mirostat_eta = dice_share(dice);
    if (dice_one_in(dice, 2)) {
        sampling->top_k = 0;
        sampling->top_p = 1;
        sampling->min_p = 0;
    }
}

static struct sampling roll_sampling(struct dice *dice)
{
    static const float temperatures[] = {0, 0.3F, 0.8F, 1, 1, 5, 1e-30F, 1e30F};
    static const int32_t top_ks[] = {0, 0, 0, 1, 2, 50, 1000, 3000, INT32_MAX};
    static const float top_ps[] = {1, 1, 0.95F, 0.5F, 0.01F, 1e-20F};
    static const float min_ps[] = {0, 0, 0, 0.05F, 0.7F, 1};
    static const float repetitions[] = {1, 1.3F, 0.5F, 1e30F};
    struct sampling sampling = {.temperature = DICE_PICK(dice, temperatures)};

    sampling.top_k = DICE_PICK(dice, top_ks);
    sampling.top_p = DICE_PICK(dice, top_ps);
    sampling.min_p = DICE_PICK(dice, min_ps);
    sampling.repetition_penalty = DICE_PICK(dice, repetitions);
    sampling.presence_penalty = 4 * dice_share(dice) - 2;
    sampling.frequency_penalty = 4 * dice_share(dice) - 2;
    sampling.seed = dice_bits(dice);
    sampling.index = dice_bits(dice);
    sampling.sample = (uint32_t)dice_bits(dice);
    if (dice_one_in(dice, 2))
        roll_rare_filters(&sampling, dice);
    return sampling;
}

/* Words that allow all, none or some; the id FREE is allowed. */
static const uint32_t *roll_mask(uint32_t *mask, int n_vocab, int free, struct dice *dice)
{
    for (int i = 0; i < (n_vocab + 31) / 32; i++)
        mask[i] =
            dice_one_in(dice, 2) ? (uint32_t)dice_bits(dice) : -(uint32_t)dice_one_in(dice, 2);
    mask[free / 32] |= 1U << free % 32;
    return mask;
}

/* Its adjustments are of neighbouring ids, and leave one id alone at least. */
static struct pick roll_pick(struct adjustment *adjustments, uint32_t *mask, int row, int n_vocab,
                             struct dice *dice)
{
    struct pick pick = {.row = row, .sampling = roll_sampling(dice), .target = TARGET_PICKED};
    static const float biases[] = {0, 0, 2.5F, -100, FLT_MAX};
    static const float mus[] = {-3, 0, 1, 4, 10, 14, 20, 1e6F};
    int first_id = dice_one_in(dice, 2) ? 0 : dice_between(dice, 0, n_vocab - 1);

    pick.step = (uint32_t)dice_bits(dice);
    pick.first_adjustment = row * MAX_ADJUSTMENTS;
    if (dice_one_in(dice, 2))
        pick.n_adjustments = dice_between(dice, 0, (int)size_min(MAX_ADJUSTMENTS, n_vocab - 1));
    for (int i = 0; i < pick.n_adjustments; i++)
        adjustments[pick.first_adjustment + i] =
            (struct adjustment){(first_id + i) % n_vocab, dice_between(dice, ADJUSTMENT_UNSEEN, 3)};
    for (int i = 0; i < pick.n_adjustments; i++)
        adjustments[pick.first_adjustment + i].bias = DICE_PICK(dice, biases);
    if (dice_one_in(dice, 4))
        pick.mask = roll_mask(mask, n_vocab, (first_id + pick.n_adjustments) % n_vocab, dice);
    pick.mu = DICE_PICK(dice, mus);
    pick.follows = row > 0 && pick.sampling.mirostat > 0 && dice_one_in(dice, 2);
    pick.want_logprob = !dice_one_in(dice, 3);
    pick.processed_logprobs = dice_one_in(dice, 2);
    if (pick.want_logprob && dice_one_in(dice, 2))
        pick.target = dice_between(dice, 0, n_vocab - 1);
    if (pick.want_logprob)
        pick.n_top = dice_between(dice, 0, (int)size_min(MAX_TOP, n_vocab));
    return pick;
}

static int compare_result(const struct pick_result *result, const struct pick_result *expected,
                          const struct pick *pick, struct error *err)
{
    if (result->token != expected->token)
        return error_set(err, 1, "picked %d, expected %d", result->token, expected->token);
    if (exact_bits(result->mu) != exact_bits(expected->mu))
        return error_set(err, 1, "mu %a, expected %a", result->mu, expected->mu);
    if (result->token == TOKEN_INVALID || !pick->want_logprob)
        return 0;
    if (exact_bits(result->logprob) != exact_bits(expected->logprob))
        return error_set(err, 1, "log-probability %a, expected %a", result->logprob,
                         expected->logprob);
    for (int i = 0; i < pick->n_top; i++)
        if (result->top[i].id != expected->top[i].id ||
            exact_bits(result->top[i].logprob) != exact_bits(expected->top[i].logprob))
            return error_set(err, 1, "entry %d of the top list differs", i);
    return 0;
}

static int compare_step(struct backend *backend, const struct picking *picking, struct error *err)
{
    const struct batch *batch = &picking->batch;
    const struct pick_result *results;

    if (backend->ops->submit(backend, batch, err) < 0 ||
        backend->ops->wait(&results, backend, err) < 0)
        return -1;
    for (int i = 0; i < batch->n_picks; i++)
        if (compare_result(&results[i], &picking->expected[i], &batch->picks[i], err) < 0)
            return error_prefix(err, "pick %d, from a row of kind %d", i, batch->tokens[i]);
    return 0;
}

static int try_subject(const struct picking *picking, struct subject subject, struct error *err)
{
    int n = picking->batch.n_rows;
    struct backend_limits limits = {n, 1, n, MAX_TOP, n};
    struct backend *backend;

    subject.options.kv_dtype = DTYPE_F16;
    subject.options.int8 = false;

    int result = subject_start(&backend, &subject, &picking->plan, &limits, 1, 0, err);

    if (result == 0)
        result = compare_step(backend, picking, err);
    backend_close(backend);
    return result < 0 ? subject_blame(&subject, err) : 0;
}

int trial_run_picks(int n_vocab, int n_picks, uint64_t seed, const struct subject *subjects,
                    int n_subjects, struct error *err)
{
    struct dice dice = {seed};
    int32_t *tokens = xcalloc(n_picks, sizeof *tokens);
    int32_t *pages = xcalloc(n_picks, sizeof *pages);
    struct pick *picks = xcalloc(n_picks, sizeof *picks);
    struct adjustment *adjustments = xcalloc(n_picks, MAX_ADJUSTMENTS * sizeof *adjustments);
    int mask_words = (n_vocab + 31) / 32;
    uint32_t *masks = xcalloc(n_picks, mask_words * sizeof *masks);
    struct span span = {0, n_picks, 0, pages, NULL, STATE_NONE, STATE_NONE, n_picks};
    struct picking picking = {
        .batch = {n_picks, 1, n_picks, n_picks * MAX_ADJUSTMENTS, tokens, &span, picks, adjustments,
                  .mask_words = mask_words},
        .table = roll_table(n_vocab, &dice),
        .expected = xcalloc(n_picks, sizeof *picking.expected),
        .tops = xcalloc(n_picks, MAX_TOP * sizeof *picking.tops),
    };
    int result = 0;

    trial_plan_of_logits(&picking.plan, picking.table, N_ROW_KINDS, n_vocab);
    for (int i = 0; i < n_picks; i++) {
        tokens[i] = i % (int)size_min(N_ROW_KINDS, n_vocab);
        picks[i] = roll_pick(adjustments, masks + (size_t)i * mask_words, i, n_vocab, &dice);

        struct pick alone = picks[i];

        alone.mu = alone.follows ? picking.expected[i - 1].mu : alone.mu;
        picking.expected[i] =
            scalar_pick(picking.tops + (size_t)i * MAX_TOP,
                        picking.table + (size_t)tokens[i] * n_vocab, n_vocab, &alone, adjustments);
    }
    for (int i = 0; result == 0 && i < n_subjects; i++)
        result = try_subject(&picking, subjects[i], err);
    plan_release(&picking.plan);
    free(picking.table);
    free(picking.expected);
    free(picking.tops);
    free(tokens);
    free(pages);
    free(picks);
    free(masks);
    free(adjustments);
    if (result < 0)
        return error_prefix(err, "%d ids, seed %llu", n_vocab, (unsigned long long)seed);
    return 0;
}
