#include "engine/engine.h"
#include "bench/dice.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "engine/window.h"
#include "tests/unit/fake_backend.h"
#include "tests/unit/unit.h"

enum {
    MAX_JOBS = 64,
    MAX_PROMPT = 160,
    MAX_NEW = 64,
    NO_STOP = -1
};
enum {
    PAGES_FOR_ONE = (MAX_PROMPT + MAX_NEW) / PAGE_TOKENS
};

/* A request, and what has been heard of it. Each token is held against fake_expect as it comes. */
struct job {
    struct engine_request request;
    int32_t tokens[MAX_PROMPT + MAX_NEW];
    int32_t stop;
    bool recurrent, ended;
    int n_heard;
    float mu;         /* after those */
    int cancel_after; /* this many steps from when it is added, or 0 for never */
};

struct trial {
    struct engine_config config;
    struct fake_options fake;
    int draft_window; /* the draft model's; it has as many pages for it as the model, or one */
    struct job jobs[MAX_JOBS];
    int n_jobs;
    int n_touched, n_window_touched, n_idle_turns;
};

static struct dice dice;

static int below(int n)
{
    return (int)dice_roll(&dice, (size_t)n);
}

static struct pick_result expected(const struct job *job)
{
    const struct engine_request *request = &job->request;
    float mu = job->n_heard > 0 ? job->mu : 2 * request->sampling.mirostat_tau;

    for (int n = request->n_prompt - request->n_given; job->n_heard == 0 && n < request->n_prompt;
         n++)
        mu = fake_expect(job->tokens, n, request, job->recurrent, mu).mu;
    return fake_expect(job->tokens, request->n_prompt + job->n_heard, request, job->recurrent, mu);
}

static bool on_token(void *owner, const struct engine_token *token)
{
    struct job *job = owner;
    struct pick_result want = expected(job);
    int32_t *slot = &job->tokens[job->request.n_prompt + job->n_heard++];

    assert_false(job->ended);
    assert_int_equal(token->picked, want.token);
    assert_true(token->logprob == want.logprob);
    assert_int_equal(token->id, job->request.forced ? *slot : want.token);
    *slot = token->id;
    job->mu = want.mu;
    return token->id != job->stop;
}

static void on_end(void *owner, enum engine_end end)
{
    struct job *job = owner;

    assert_false(job->ended);
    job->ended = true;
    if (end == ENGINE_END_INVALID)
        assert_int_equal(expected(job).token, TOKEN_INVALID);
    else if (end == ENGINE_END_STOPPED)
        assert_int_equal(job->tokens[job->request.n_prompt + job->n_heard - 1], job->stop);
    else
        assert_int_equal(job->n_heard, job->request.n_new);
}

/* A job whose first N_SHARED tokens are those of the first job. */
static struct job *add_job(struct trial *trial, int n_prompt, int n_shared, int n_new)
{
    struct job *job = &trial->jobs[trial->n_jobs];

    *job = (struct job){
        .request = {.prompt = job->tokens, .n_prompt = n_prompt, .n_new = n_new},
        .stop = NO_STOP,
    };
    job->request.sampling = SAMPLING_GREEDY;
    for (int i = 0; i < n_prompt + n_new; i++)
        job->tokens[i] =
            trial->n_jobs > 0 && i < n_shared ? trial->jobs[0].tokens[i] : below(FAKE_POISON);
    trial->n_jobs++;
    return job;
}

static struct trial *new_trial(void)
{
    static struct trial trial;

    trial = (struct trial){
        .config = {.n_slots = 8, .prefill_chunk = 512, .prefix_cache = true, .draft_tokens = 4},
        .fake = {.n_pages = 1024, .n_idle_pages = 1024, .max_in_flight = 1, .free_rows = 6},
    };
    return &trial;
}

static void cancel_those_due(struct engine *engine, struct job *jobs, int n_jobs)
{
    for (struct job *job = jobs; job < jobs + n_jobs; job++) {
        if (job->cancel_after > 0 && --job->cancel_after == 0) {
            engine_cancel(engine, job);
            job->ended = true;
        }
    }
}

/* Adds BURST jobs between steps. A stage that is not NULL stands for the forgetful model. */
static struct engine_stats run(struct trial *trial, int burst)
{
    struct engine_config config = trial->config;
    struct fake_options draft_options = trial->fake;
    struct engine_model model;
    struct engine_model draft;

    draft_options.forgetful = true;
    draft_options.window = trial->draft_window;
    draft_options.n_window_pages = trial->draft_window > 0 ? MAX(trial->fake.n_window_pages, 1) : 0;
    fake_open(&model, &config, &trial->fake);
    fake_open(&draft, &config, &draft_options);
    for (int i = 0; i < config.n_stages; i++)
        config.stages[i] = config.stages[i] ? &draft : NULL;

    struct engine *engine = engine_new(&model, &config, (struct engine_listener){on_token, on_end});

    for (int n_added = 0, n_steps = 0; n_added < trial->n_jobs || !engine_is_idle(engine);) {
        for (int i = 0; i < burst && n_added < trial->n_jobs; i++) {
            struct job *job = &trial->jobs[n_added++];

            job->recurrent = trial->fake.n_states > 0;
            assert_int_equal(engine_add(engine, &job->request, job, NULL), 0);
        }
        assert_int_equal(engine_step(engine, NULL), 0);
        cancel_those_due(engine, trial->jobs, n_added);
        assert_true(++n_steps < 1000000);
    }
    for (int i = 0; i < trial->n_jobs; i++)
        assert_true(trial->jobs[i].ended);

    struct engine_stats stats = *engine_stats(engine);

    trial->n_touched = fake_pages_touched(&model);
    trial->n_window_touched = fake_window_pages_touched(&model);
    trial->n_idle_turns = fake_idle_turns(&model);
    engine_free(engine);
    backend_close(model.backend);
    backend_close(draft.backend);
    return stats;
}

static const struct engine_model a_draft_model;

static uint64_t hash_token(const void *context, uint64_t state, int32_t id)
{
    (void)context;
    return state * 31 + (uint64_t)id;
}

static bool show_state(uint32_t *mask, const void *context, uint64_t state)
{
    (void)context;
    memset(mask, 0, (FAKE_VOCAB + 31) / 32 * sizeof *mask);
    mask[0] = (uint32_t)state;
    return state % 5 != 0;
}

/* Rarely, since a step cannot run ahead with most of these. */
static void choose_random_sampling(struct engine_request *request)
{
    static const struct logit_bias biases[] = {{7, 2}, {4, 5}};

    request->sampling.repetition_penalty = below(24) ? 1 : 2;
    request->sampling.frequency_penalty = below(40) ? 0 : 1;
    request->sampling.mirostat = below(24) ? 0 : 2;
    request->sampling.mirostat_tau = 3;
    request->penalty_window = below(2) * below(12);
    request->biases = biases;
    request->n_biases = below(3);
    request->guide_state = 11;
    if (below(24) == 0)
        request->guide = (struct engine_guide){hash_token, show_state};
}

static void add_random_job(struct trial *trial)
{
    static const int32_t banned[] = {3, 7};
    struct job *job = add_job(trial, 1 + below(below(2) ? MAX_PROMPT : 20),
                              below(3) * below(MAX_PROMPT), 1 + below(below(4) ? MAX_NEW : 4));

    job->request.sampling.sample = (uint32_t)below(3);
    choose_random_sampling(&job->request);
    job->request.forced = below(5) ? NULL : job->tokens + job->request.n_prompt;
    job->request.banned = banned;
    job->request.n_banned = below(3);
    job->request.n_banned_steps = below(10);
    job->request.n_given = below(4) ? 0 : below(job->request.n_prompt);
    job->cancel_after = below(6) ? 0 : below(40);
    job->stop = below(4) ? NO_STOP : below(FAKE_POISON);
    if (below(20) == 0)
        job->tokens[below(job->request.n_prompt)] = FAKE_POISON;
}

static void choose_random_settings(struct trial *trial)
{
    struct engine_config *config = &trial->config;

    config->mode = below(6) ? ENGINE_CONTINUOUS : below(3) ? ENGINE_BUCKETED : ENGINE_NO_CACHE;
    config->n_slots = 1 + below(below(2) ? 4 : 32);
    config->prefill_chunk = config->mode == ENGINE_NO_CACHE ? 90 : 1 + below(below(2) ? 20 : 400);
    config->prefix_cache = below(5);
    config->scatter_pages = below(2);
    config->n_stages = below(3);
    config->stages[0] = config->stages[1] = NULL;
    config->stages[below(2)] = &a_draft_model;
    config->draft_tokens = 1 + below(8);
    config->always_draft = below(2);
    trial->fake.n_pages = PAGES_FOR_ONE + below(below(2) ? 4 : 300);
    trial->fake.n_idle_pages = below(30);
    trial->fake.n_states = below(2) ? 0 : 1 + below(engine_states_wanted(config));
    trial->fake.max_in_flight = 1 + below(2);
    trial->fake.free_rows = 1 + below(40);
    trial->fake.n_cards = below(2) ? 1 : 2 + below(5);
}

static void choose_random_windows(struct trial *trial)
{
    trial->fake.window = 1 + below(below(2) ? 40 : 150);
    trial->fake.n_window_pages = window_min_pages(trial->fake.window) + below(below(2) ? 4 : 60);
    trial->draft_window = below(3) ? 1 + below(60) : 0;
}

static void run_random_trials(bool with_windows)
{
    struct engine_stats total = {0};

    for (uint64_t seed = 0; seed < 2000; seed++) {
        struct trial *trial = new_trial();

        dice.state = seed;
        choose_random_settings(trial);
        if (with_windows)
            choose_random_windows(trial);
        for (int n = 1 + below(24); n > 0; n--)
            add_random_job(trial);

        struct engine_stats stats = run(trial, 1 + below(8));

        total.n_preemptions += stats.n_preemptions;
        total.shared_prompt_tokens += stats.shared_prompt_tokens;
        total.accepted_draft_tokens += stats.accepted_draft_tokens;
    }
    assert_true(total.n_preemptions > 100);
    assert_true(total.shared_prompt_tokens > 10000);
    assert_true(total.accepted_draft_tokens > 1000);
}

TEST(no_setting_changes_a_token)
{
    run_random_trials(false);
}

TEST(no_setting_takes_a_key_from_a_sliding_window)
{
    run_random_trials(true);
}

TEST(a_long_sequence_runs_in_the_pages_of_its_window)
{
    struct trial *trial = new_trial();

    /* Positions 15 to 32 lie in three pages. */
    trial->fake.window = 18;
    trial->fake.n_window_pages = 3;
    add_job(trial, MAX_PROMPT, 0, MAX_NEW);
    assert_int_equal(run(trial, 1).n_rows, MAX_PROMPT + MAX_NEW - 1);
}

TEST(pages_behind_the_window_are_used_again_though_there_are_more)
{
    struct trial *trial = new_trial();

    trial->fake.window = 17;
    trial->fake.n_window_pages = 1024;
    trial->fake.n_idle_pages = 0;
    add_job(trial, 1, 0, MAX_NEW);
    assert_int_equal(run(trial, 1).peak_kv_bytes, 4 + 2 * FAKE_WINDOW_PAGE_BYTES);
    assert_int_equal(trial->n_window_touched, 2);
}

TEST(a_prefix_is_shared_after_the_window_has_left_it_behind)
{
    for (int burst = 1; burst <= 20; burst += 19) {
        struct trial *trial = new_trial();

        trial->config.n_slots = 2;
        trial->config.prefill_chunk = 16;
        trial->fake.window = 20;
        trial->fake.n_window_pages = 1024;
        trial->fake.n_idle_pages = 0;
        for (int i = 0; i < 20; i++)
            add_job(trial, MAX_PROMPT, 70, 30 + i);

        /* The first is admitted alone if they come one by one, and nothing tells it of the fork. */
        assert_int_equal(run(trial, burst).shared_prompt_tokens, (burst == 1 ? 18 : 19) * 64);
    }
}

TEST(prompts_admitted_in_one_step_share_their_prefix)
{
    struct trial *trial = new_trial();

    for (int i = 0; i < 8; i++)
        add_job(trial, 110, 100, 1);

    struct engine_stats stats = run(trial, 8);

    assert_int_equal(stats.n_steps, 1);
    assert_int_equal(stats.prompt_tokens, 8 * 110);
    assert_int_equal(stats.shared_prompt_tokens, 7 * 96);
    assert_int_equal(stats.n_rows, 110 + 7 * 14);
}

TEST(a_recurrent_model_shares_a_prefix_through_a_snapshot)
{
    struct trial *trial = new_trial();

    trial->fake.n_states = engine_states_wanted(&trial->config);
    for (int i = 0; i < 20; i++)
        add_job(trial, 110, 100, 5);
    assert_int_equal(run(trial, 20).shared_prompt_tokens, 19 * 96);
}

TEST(a_fork_that_was_not_foreseen_gets_a_snapshot_the_second_time)
{
    struct trial *trial = new_trial();

    trial->fake.n_states = engine_states_wanted(&trial->config);
    for (int i = 0; i < 6; i++)
        add_job(trial, 110, 100, 1);
    assert_int_equal(run(trial, 1).shared_prompt_tokens, 4 * 96);
}

TEST(the_reference_modes_share_nothing_and_no_cache_recomputes)
{
    for (enum engine_mode mode = ENGINE_BUCKETED; mode <= ENGINE_NO_CACHE; mode++) {
        struct trial *trial = new_trial();

        trial->config.mode = mode;
        add_job(trial, 40, 40, 3);
        add_job(trial, 40, 40, 3);
        assert_int_equal(run(trial, 2).n_rows,
                         mode == ENGINE_BUCKETED ? 2 * 42 : 2 * (40 + 41 + 42));
    }
}

TEST(a_static_batch_waits_for_its_longest_sequence)
{
    for (enum engine_mode mode = ENGINE_CONTINUOUS; mode <= ENGINE_BUCKETED; mode++) {
        struct trial *trial = new_trial();

        trial->config.mode = mode;
        trial->config.n_slots = 2;
        for (int i = 0; i < 4; i++)
            add_job(trial, 4, 0, i % 3 ? 1 : 30);
        assert_int_equal(run(trial, 4).n_steps, mode == ENGINE_BUCKETED ? 60 : 32);
    }
}

TEST(forced_tokens_take_one_prefill)
{
    struct trial *trial = new_trial();
    struct job *job = add_job(trial, 50, 0, 40);

    job->request.forced = job->tokens + 50;

    struct engine_stats stats = run(trial, 1);

    assert_int_equal(stats.n_steps, 1);
    assert_int_equal(stats.n_picks, 40);
    assert_int_equal(stats.generated_tokens, 0);
}

TEST(memory_touched_does_not_grow_with_the_prompts)
{
    struct trial *trial = new_trial();

    trial->config.n_slots = 2;
    trial->fake.n_idle_pages = 5;
    for (int i = 0; i < MAX_JOBS; i++)
        add_job(trial, 60, 0, 5);
    assert_int_equal(run(trial, MAX_JOBS).peak_kv_bytes, 2 * 4);
    assert_in_range(trial->n_touched, 2 * 4, 2 * 4 + 5);
}

TEST(drafts_save_steps_alone_and_stop_in_a_full_batch)
{
    for (int n_jobs = 1; n_jobs <= 8; n_jobs += 7) {
        struct trial *trial = new_trial();

        trial->config.n_stages = 1;
        trial->config.stages[0] = &a_draft_model;
        for (int i = 0; i < n_jobs; i++)
            add_job(trial, 20, 0, MAX_NEW);

        struct engine_stats stats = run(trial, n_jobs);

        assert_int_equal(stats.n_steps + stats.accepted_draft_tokens, MAX_NEW);
        if (n_jobs == 1)
            assert_true(stats.n_steps < MAX_NEW * 2 / 3);
        else
            assert_int_equal(stats.stages[0].n_rounds, 0);
    }
}

TEST(given_tokens_are_continued_as_if_the_run_had_not_stopped)
{
    static const int32_t banned[] = {3};
    struct trial *trial = new_trial();
    struct job *job = add_job(trial, 20, 0, 40);

    job->request.sampling.repetition_penalty = 2;
    job->request.banned = banned;
    job->request.n_banned = 1;
    job->request.n_banned_steps = 25;
    run(trial, 1);

    struct job whole = *job;

    memset(job->tokens + 38, 0, 22 * sizeof *job->tokens);
    job->request.n_prompt = 38;
    job->request.n_given = 18;
    job->request.n_new = 22;
    job->n_heard = 0;
    job->ended = false;
    assert_int_equal(run(trial, 1).generated_tokens, 22);
    assert_memory_equal(job->tokens, whole.tokens, sizeof whole.tokens);
}

TEST(a_cancelled_sequence_gives_its_pages_to_the_next)
{
    for (int max_in_flight = 1; max_in_flight <= 2; max_in_flight++) {
        struct trial *trial = new_trial();

        trial->fake.max_in_flight = max_in_flight;
        trial->fake.n_pages = 8;
        add_job(trial, 70, 0, 50)->cancel_after = 3;
        add_job(trial, 70, 0, 10);
        add_job(trial, 70, 0, 50)->cancel_after = 1;
        assert_int_equal(run(trial, 3).n_steps, 3 + 10);
        assert_int_equal(trial->jobs[0].n_heard, 4 - max_in_flight);
        assert_int_equal(trial->jobs[1].n_heard, 10);
        assert_int_equal(trial->jobs[2].n_heard, 0);
    }
}

TEST(no_card_of_a_pipeline_idles_with_as_many_sequences_as_cards)
{
    for (int n_cards = 2; n_cards <= 8; n_cards *= 2) {
        for (int n_jobs = n_cards; n_jobs <= 32; n_jobs += n_cards) {
            struct trial *trial = new_trial();

            trial->fake.n_cards = n_cards;
            trial->config.n_slots = n_jobs;
            for (int i = 0; i < n_jobs; i++)
                add_job(trial, 10, 0, MAX_NEW)->request.sampling.repetition_penalty = 1 + i % 2;
            assert_int_equal(run(trial, n_jobs).n_steps, n_cards * MAX_NEW);
            assert_int_equal(trial->n_idle_turns, 0);
        }
    }
}

TEST(a_pipeline_idles_only_at_the_ends_of_an_uneven_job)
{
    for (int n_slots = 5; n_slots <= 12; n_slots++) {
        struct trial *trial = new_trial();

        trial->fake.n_cards = 4;
        trial->config.n_slots = n_slots;
        for (int i = 0; i < MAX_JOBS; i++)
            add_job(trial, 1 + below(MAX_PROMPT), 0, 16 + below(16));
        run(trial, MAX_JOBS);

        /* Three cards idle for each token of the last sequence, at worst. */
        assert_in_range(trial->n_idle_turns, 0, 3 * 31);
    }
}

TEST(one_sequence_fills_a_pipeline_with_its_prompt_but_not_with_its_tokens)
{
    struct trial *trial = new_trial();

    trial->fake.n_cards = 4;
    trial->config.prefill_chunk = 16;
    add_job(trial, 160, 0, 6);
    assert_int_equal(run(trial, 1).n_steps, 10 + 5);
    assert_int_equal(trial->n_idle_turns, 3 * 5);
}

TEST(a_request_that_can_never_fit_is_refused)
{
    struct trial *trial = new_trial();
    struct engine_model model;
    struct error err;

    trial->fake.n_pages = 2;
    fake_open(&model, &trial->config, &trial->fake);

    struct engine *engine = engine_new(&model, &trial->config, (struct engine_listener){0});

    assert_int_equal(engine_add(engine, &add_job(trial, 30, 0, 3)->request, NULL, &err), 0);
    assert_int_equal(engine_add(engine, &add_job(trial, 30, 0, 4)->request, NULL, &err), -1);
    assert_int_equal(err.status, STATUS_TRY_LATER);
    engine_free(engine);
    backend_close(model.backend);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_setting_changes_a_token),
        cmocka_unit_test(no_setting_takes_a_key_from_a_sliding_window),
        cmocka_unit_test(a_long_sequence_runs_in_the_pages_of_its_window),
        cmocka_unit_test(pages_behind_the_window_are_used_again_though_there_are_more),
        cmocka_unit_test(a_prefix_is_shared_after_the_window_has_left_it_behind),
        cmocka_unit_test(prompts_admitted_in_one_step_share_their_prefix),
        cmocka_unit_test(a_recurrent_model_shares_a_prefix_through_a_snapshot),
        cmocka_unit_test(a_fork_that_was_not_foreseen_gets_a_snapshot_the_second_time),
        cmocka_unit_test(the_reference_modes_share_nothing_and_no_cache_recomputes),
        cmocka_unit_test(a_static_batch_waits_for_its_longest_sequence),
        cmocka_unit_test(forced_tokens_take_one_prefill),
        cmocka_unit_test(memory_touched_does_not_grow_with_the_prompts),
        cmocka_unit_test(drafts_save_steps_alone_and_stop_in_a_full_batch),
        cmocka_unit_test(given_tokens_are_continued_as_if_the_run_had_not_stopped),
        cmocka_unit_test(a_cancelled_sequence_gives_its_pages_to_the_next),
        cmocka_unit_test(no_card_of_a_pipeline_idles_with_as_many_sequences_as_cards),
        cmocka_unit_test(a_pipeline_idles_only_at_the_ends_of_an_uneven_job),
        cmocka_unit_test(one_sequence_fills_a_pipeline_with_its_prompt_but_not_with_its_tokens),
        cmocka_unit_test(a_request_that_can_never_fit_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
