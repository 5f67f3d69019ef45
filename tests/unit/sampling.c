/* The frequencies of the CPU's sampled tokens, and their processed log-probabilities, against
 * distributions filtered here in double. */
#include "tests/unit/unit.h"

#include <math.h>

#include "cpu/cpu.h"
#include "tests/unit/trial.h"

enum {
    N_VOCAB = 150,
    N_PICKS = 500,
    N_STEPS = 40
};

/* What is counted up from one draw to the next. */
enum key {
    BY_STEP,
    BY_SAMPLE,
    BY_INDEX,
    BY_SEED
};

/* They fall with their rank, which is scattered over the ids. */
static int id_of_rank(int rank)
{
    return rank * 77 % N_VOCAB;
}

static float logit_of_rank(int rank)
{
    return 3 - 1.5F * logf((float)rank + 1);
}

/* As transformers orders the filters. OUT is by rank. */
static void filtered_distribution(double out[N_VOCAB], const struct sampling *sampling)
{
    int n = sampling->top_k ? sampling->top_k : N_VOCAB;
    double total = 0;
    double kept = 0;

    for (int rank = 0; rank < N_VOCAB; rank++)
        total += out[rank] =
            rank < n ? exp((double)logit_of_rank(rank) / sampling->temperature) : 0;
    for (int rank = 0; rank < N_VOCAB; rank++) {
        if (kept >= sampling->top_p * total || out[rank] < sampling->min_p * out[0])
            out[rank] = 0;
        kept += out[rank];
    }
    for (int rank = 0; rank < N_VOCAB; rank++)
        out[rank] /= kept;
}

/* A backend whose logits are those of the ranks. It borrows *PLAN, which the caller releases. */
static struct backend *start(struct plan *plan)
{
    static float logits[N_VOCAB];
    struct backend_limits limits = {N_PICKS, 1, N_PICKS, N_VOCAB, N_PICKS};
    struct subject subject = {cpu_open, {.n_threads = 1}};
    struct backend *backend;

    for (int rank = 0; rank < N_VOCAB; rank++)
        logits[id_of_rank(rank)] = logit_of_rank(rank);
    trial_plan_of_logits(plan, logits, 1, N_VOCAB);
    assert_int_equal(subject_start(&backend, &subject, plan, &limits, 1, 0, NULL), 0);
    return backend;
}

static const struct pick_result *run_picks(struct backend *backend, const struct pick *picks, int n)
{
    static const int32_t zeros[N_PICKS];
    struct span span = {0, n, 0, zeros, NULL, STATE_NONE, STATE_NONE, n};
    struct batch batch = {n, 1, n, 0, zeros, &span, picks};
    const struct pick_result *results;

    assert_int_equal(backend->ops->submit(backend, &batch, NULL), 0);
    assert_int_equal(backend->ops->wait(&results, backend, NULL), 0);
    return results;
}

static void count_step(int counts[N_VOCAB], struct backend *backend, struct sampling sampling,
                       enum key key, int step)
{
    static struct pick picks[N_PICKS];

    for (int i = 0; i < N_PICKS; i++) {
        uint32_t number = step * N_PICKS + i;

        sampling.sample = key == BY_SAMPLE ? number : 0;
        sampling.index = key == BY_INDEX ? number : 0;
        sampling.seed = key == BY_SEED ? number : 0;
        picks[i] = (struct pick){i, sampling, .step = key == BY_STEP ? number : 0};
    }

    const struct pick_result *results = run_picks(backend, picks, N_PICKS);

    for (int i = 0; i < N_PICKS; i++)
        counts[results[i].token]++;
}

static void assert_processed_logprobs(struct backend *backend, struct sampling sampling,
                                      const double shares[N_VOCAB])
{
    struct pick pick = {0, sampling, .want_logprob = true, .processed_logprobs = true,
                        .n_top = N_VOCAB};
    const struct top_logprob *top = run_picks(backend, &pick, 1)->top;

    for (int rank = 0; rank < N_VOCAB; rank++) {
        if (shares[rank] == 0) {
            assert_true(top[rank].logprob == -INFINITY);
            continue;
        }
        assert_int_equal(top[rank].id, id_of_rank(rank));
        assert_true(fabs(top[rank].logprob - log(shares[rank])) <= 1e-5);
    }
}

/* Pearson's statistic may lie five of its standard deviations above its mean. */
static void assert_fits(struct sampling sampling, enum key key)
{
    int counts[N_VOCAB] = {0};
    double shares[N_VOCAB];
    double statistic = 0;
    int n_free = -1;
    struct plan plan;
    struct backend *backend = start(&plan);

    filtered_distribution(shares, &sampling);
    assert_processed_logprobs(backend, sampling, shares);
    for (int step = 0; step < N_STEPS; step++)
        count_step(counts, backend, sampling, key, step);
    backend_close(backend);
    plan_release(&plan);
    for (int rank = 0; rank < N_VOCAB; rank++) {
        double expected = shares[rank] * N_PICKS * N_STEPS;
        double miss = counts[id_of_rank(rank)] - expected;

        if (expected == 0) {
            assert_int_equal(counts[id_of_rank(rank)], 0);
            continue;
        }
        statistic += miss * miss / expected;
        n_free++;
    }
    assert_true(n_free >= 4);
    if (!(statistic <= n_free + 5 * sqrt(2.0 * n_free)))
        fail_msg("chi-squared is %.1f with %d degrees of freedom", statistic, n_free);
}

TEST(unfiltered_draws_fit_along_every_key_of_the_noise)
{
    for (enum key key = BY_STEP; key <= BY_SEED; key++)
        assert_fits((struct sampling){.temperature = 1.2F, .top_p = 1}, key);
}

TEST(each_filter_leaves_the_distribution_that_it_should)
{
    assert_fits((struct sampling){.temperature = 1, .top_k = 12, .top_p = 1}, BY_STEP);
    assert_fits((struct sampling){.temperature = 0.8F, .top_p = 0.95F}, BY_STEP);
    assert_fits((struct sampling){.temperature = 4, .top_p = 0.2F}, BY_STEP);
    assert_fits((struct sampling){.temperature = 1, .top_p = 1, .min_p = 0.03F}, BY_STEP);
}

TEST(top_p_takes_its_share_of_what_top_k_kept)
{
    assert_fits((struct sampling){.temperature = 2, .top_k = 30, .top_p = 0.7F}, BY_INDEX);
    assert_fits((struct sampling){.temperature = 2, .top_k = 60, .top_p = 0.9F, .min_p = 0.1F},
                BY_INDEX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unfiltered_draws_fit_along_every_key_of_the_noise),
        cmocka_unit_test(each_filter_leaves_the_distribution_that_it_should),
        cmocka_unit_test(top_p_takes_its_share_of_what_top_k_kept),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
