/* The AVX-512 and VNNI kernels on a processor that has only AVX2. This program is linked with their
 * SIMDe build in place of the real one. */
#include "tests/unit/unit.h"

#include "cpu/cpu.h"
#include "kernels/cpu/kernels.h"
#include "tests/unit/trial.h"

static int open_emulated(struct backend **out, const struct backend_options *options,
                         struct error *err)
{
    const struct cpu_kernels *kernels = &kernels_avx512;

    if (strstr(options->kernels, "VNNI"))
        kernels = strstr(options->kernels, "avx2") ? &kernels_avx2_vnni : &kernels_avx512_vnni;
    return cpu_open_with(out, options, kernels, err);
}

static const struct subject subjects[] = {
    {cpu_open, {.n_threads = 1, .kernels = "generic"}},
    {open_emulated, {.n_threads = 2, .kernels = "avx512"}},
    {open_emulated, {.n_threads = 1, .kernels = "avx512 VNNI"}},
    {open_emulated, {.n_threads = 1, .kernels = "avx2 VNNI"}},
};

TEST(emulated_avx512_gives_the_logits_of_generic)
{
    struct error err;

    for (int seed = 0; seed < 48; seed++) {
        struct model_trial trial = trial_random_model(seed);

        trial.block = seed % 2;
        if (trial_run_model(&trial, subjects, ARRAY_SIZE(subjects), &err) < 0)
            fail_msg("%s", err.message);
    }
}

TEST(emulated_avx512_gives_the_picks_of_generic)
{
    struct error err;

    for (int n_vocab = 1; n_vocab < 10000; n_vocab = 3 * n_vocab + 1)
        if (trial_run_picks(n_vocab, 200, n_vocab, subjects, 2, &err) < 0)
            fail_msg("%s", err.message);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(emulated_avx512_gives_the_logits_of_generic),
        cmocka_unit_test(emulated_avx512_gives_the_picks_of_generic),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
