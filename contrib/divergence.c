/* divergence CHECKPOINT NUMERICS < IDS
 *
 * How far NUMERICS are from float32, which is `exact` with keys and values in f32. They are exact,
 * block or int8. Each line of the input is a text, as token ids with anything but digits between
 * them. Prints the mean over all positions of the KL divergence over the whole vocabulary, and how
 * often the likeliest token is the same. Both run on one thread of the CPU. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "cpu/cpu.h"
#include "model/model.h"

enum {
    STEP_ROWS = 96,
    MAX_TOKENS = 1 << 15,
    N_PAGES = MAX_TOKENS / PAGE_TOKENS,
};

struct side {
    struct backend *backend;
    float *logits; /* [STEP_ROWS][n_logits] */
};

struct comparison {
    struct side sides[2];
    size_t n_logits;
    double divergence;
    long n_positions, n_same;
};

static int side_open(struct side *side, const struct plan *plan, struct backend_options options,
                     struct error *err)
{
    const struct backend_limits limits = {STEP_ROWS, 1, STEP_ROWS, 0, MAX_TOKENS};

    options.n_threads = 1;
    side->logits = xcalloc(STEP_ROWS, plan_n_logits(plan) * sizeof(float));
    if (cpu_open(&side->backend, &options, err) < 0 ||
        side->backend->ops->load(side->backend, plan, &limits, err) < 0 ||
        side->backend->ops->reserve(side->backend, N_PAGES, 1, err) < 0)
        return -1;
    return side->backend->ops->reserve_window(side->backend, N_PAGES, err);
}

static int side_step(struct side *side, const int32_t *tokens, int position, int n_rows,
                     size_t n_logits, struct error *err)
{
    int32_t pages[N_PAGES];
    struct pick picks[STEP_ROWS];
    struct span span = {0, n_rows, position, pages, pages, position ? 0 : STATE_NONE, 0, n_rows};
    struct batch batch = {n_rows, 1, n_rows, 0, tokens + position, &span, picks};
    const struct pick_result *results;

    for (int i = 0; i < N_PAGES; i++)
        pages[i] = i;
    for (int i = 0; i < n_rows; i++)
        picks[i] = (struct pick){i, SAMPLING_GREEDY, .logits = side->logits + i * n_logits};
    if (side->backend->ops->submit(side->backend, &batch, err) < 0)
        return -1;
    return side->backend->ops->wait(&results, side->backend, err);
}

static size_t likeliest(const float *logits, size_t n)
{
    size_t best = 0;

    for (size_t i = 0; i < n; i++)
        best = logits[i] > logits[best] ? i : best;
    return best;
}

static void compare_row(struct comparison *comparison, const float *p, const float *q)
{
    size_t best[2] = {likeliest(p, comparison->n_logits), likeliest(q, comparison->n_logits)};
    double totals[2] = {0};
    double gap = 0;

    for (size_t i = 0; i < comparison->n_logits; i++) {
        float x = p[i] - p[best[0]];
        float y = q[i] - q[best[1]];
        double mass = expf(x);

        totals[0] += mass;
        totals[1] += expf(y);
        gap += mass * (x - y);
    }
    comparison->divergence += gap / totals[0] + log(totals[1] / totals[0]);
    comparison->n_same += best[0] == best[1];
    comparison->n_positions++;
}

/* Returns their count. */
static int parse_ids(int32_t out[MAX_TOKENS], char *line, int n_vocab, int limit, struct error *err)
{
    int n = 0;

    while (*(line += strcspn(line, "0123456789"))) {
        long id = strtol(line, &line, 10);

        if (id >= n_vocab || n == limit)
            return error_set(err, STATUS_DATA, "a line takes up to %d ids below %d", limit,
                             n_vocab);
        out[n++] = (int32_t)id;
    }
    return n;
}

static int compare_line(struct comparison *comparison, const struct model *model, char *line,
                        struct error *err)
{
    static int32_t tokens[MAX_TOKENS];
    size_t n_logits = comparison->n_logits;
    struct side *sides = comparison->sides;
    int n = parse_ids(tokens, line, model->plan.n_vocab,
                      (int)size_min(model->shape.context_length, MAX_TOKENS), err);

    for (int position = 0; position < n; position += STEP_ROWS) {
        int n_rows = (int)size_min(n - position, STEP_ROWS);

        if (side_step(&sides[0], tokens, position, n_rows, n_logits, err) < 0 ||
            side_step(&sides[1], tokens, position, n_rows, n_logits, err) < 0)
            return -1;
        for (int i = 0; i < n_rows; i++)
            compare_row(comparison, sides[0].logits + i * n_logits, sides[1].logits + i * n_logits);
    }
    return n;
}

static int compare(struct comparison *comparison, const struct model *model, const char *numerics,
                   struct error *err)
{
    struct backend_options options = {
        .numerics = strcmp(numerics, "block") == 0 ? NUMERICS_BLOCK : NUMERICS_EXACT,
        .kv_dtype = DTYPE_F16,
        .int8 = strcmp(numerics, "int8") == 0,
    };
    char *line = NULL;
    size_t capacity = 0;
    int result = 0;

    if (options.numerics == NUMERICS_EXACT && !options.int8 && strcmp(numerics, "exact") != 0)
        return error_set(err, STATUS_USAGE, "the numerics are exact, block or int8");
    comparison->n_logits = plan_n_logits(&model->plan);
    if (side_open(&comparison->sides[0], &model->plan,
                  (struct backend_options){.kv_dtype = DTYPE_F32}, err) < 0 ||
        side_open(&comparison->sides[1], &model->plan, options, err) < 0)
        return -1;
    while (result >= 0 && getline(&line, &capacity, stdin) > 0)
        result = compare_line(comparison, model, line, err);
    free(line);
    if (result >= 0 && comparison->n_positions == 0)
        return error_set(err, STATUS_DATA, "the input has no ids");
    return result;
}

int main(int argc, char **argv)
{
    struct comparison comparison = {0};
    struct model *model = NULL;
    struct error err = {STATUS_OK};

    if (argc != 3)
        error_set(&err, STATUS_USAGE, "usage: divergence CHECKPOINT exact|block|int8 < IDS");
    else if (model_open(&model, argv[1], &err) == 0 &&
             compare(&comparison, model, argv[2], &err) >= 0)
        printf("{\"n_positions\":%ld,\"mean_kl\":%.3e,\"same_top\":%.4f}\n", comparison.n_positions,
               comparison.divergence / (double)comparison.n_positions,
               (double)comparison.n_same / (double)comparison.n_positions);
    if (err.status != STATUS_OK)
        fprintf(stderr, "divergence: %s\n", err.message);
    for (int i = 0; i < 2; i++) {
        backend_close(comparison.sides[i].backend);
        free(comparison.sides[i].logits);
    }
    model_close(model);
    return err.status;
}
