/* What the lookup proposes, and what is learnt of the cost of a step. */
#include "engine/lookup.h"
#include "engine/step_cost.h"

#include "tests/unit/unit.h"

enum {
    MAX_TOKENS = 256
};

/* A token is a letter, and | ends an earlier answer. */
struct writer {
    struct sequence *sequence;
    int32_t answers[MAX_TOKENS];
};

static int to_ids(int32_t *out, const char *text)
{
    for (size_t i = 0; text[i]; i++)
        out[i] = text[i] == '|' ? ENGINE_ANSWER_END : text[i];
    return (int)strlen(text);
}

static void start(struct writer *writer, const char *prompt, const char *answers)
{
    int32_t ids[MAX_TOKENS];
    struct engine_request request = {
        .prompt = ids,
        .n_prompt = to_ids(ids, prompt),
        .n_new = MAX_TOKENS,
        .answers = writer->answers,
        .n_answer_tokens = to_ids(writer->answers, answers),
    };

    writer->sequence = sequence_new(&request, 128, NULL);
}

/* Writes OUTPUT, looking up after each token as the engine would; the last draft is WANTED. */
static void expect(struct lookup *lookup, struct writer *writer, const char *output,
                   const char *wanted)
{
    struct sequence *sequence = writer->sequence;
    char draft[8] = "";
    int n_draft = 0;

    for (; *output; output++) {
        sequence->tokens[sequence_n_final(sequence)] = (unsigned char)*output;
        sequence->n_reported++;
        n_draft = lookup_find(lookup, sequence).length ? lookup_draft(sequence, 4) : 0;
    }
    for (int i = 0; i < n_draft; i++)
        draft[i] = (char)sequence->tokens[sequence_n_final(sequence) + i];
    assert_string_equal(draft, wanted);
}

static void finish(struct lookup *lookup, struct writer *writer)
{
    lookup_forget(lookup, writer->sequence);
    sequence_free(writer->sequence);
}

TEST(the_longest_match_is_drafted_and_a_loop_goes_on)
{
    struct lookup lookup = {0};
    struct writer writer;

    start(&writer, "abcDEFGxbcHIJK.", "");
    expect(&lookup, &writer, "a", "");
    expect(&lookup, &writer, "bc", "DEFG");
    expect(&lookup, &writer, "yzyz", "yzyz");
    finish(&lookup, &writer);
    lookup_release(&lookup);
}

TEST(an_earlier_answer_is_followed_and_found_again_after_any_edit)
{
    struct lookup lookup = {0};
    struct writer writer;

    start(&writer, "?", "abcdefghijklmnopqrstuvwxyz ABCDEFGHIJKLMNOPQRSTUVWXYZ 0123456789|");
    expect(&lookup, &writer, "a", "bcde");
    expect(&lookup, &writer, "bc#", "");
    expect(&lookup, &writer, "e", "fghi");    /* one was changed */
    expect(&lookup, &writer, "f=+g", "hijk"); /* two were put in */
    expect(&lookup, &writer, "m", "nopq");    /* five were left out */
    expect(&lookup, &writer, "234", "5678");  /* far on */
    expect(&lookup, &writer, "567", "89");
    finish(&lookup, &writer);
    lookup_release(&lookup);
}

TEST(a_phrase_that_an_answer_repeats_is_taken_where_it_is_due)
{
    struct lookup lookup = {0};
    struct writer writer;

    start(&writer, "?", "1=ab12345678901234567890=ab2abcdefghijklmnopqrstuvwxy=ab3456|");
    expect(&lookup, &writer, "1=ab1234567890123456789#=ab", "2abc");
    finish(&lookup, &writer);
    lookup_release(&lookup);
}

TEST(samples_of_one_prompt_draft_from_each_other_and_no_others_do)
{
    struct lookup lookup = {0};
    struct writer first, second, stranger;

    start(&first, "prompt", "");
    start(&second, "prompt", "");
    start(&stranger, "other", "");
    expect(&lookup, &first, "ABCDE", "");
    expect(&lookup, &second, "A", "BCDE");
    expect(&lookup, &stranger, "AB", "");
    expect(&lookup, &first, "FGHI", "");
    finish(&lookup, &first);
    finish(&lookup, &second);
    finish(&lookup, &stranger);
    start(&first, "prompt", "");
    expect(&lookup, &first, "#DE", "FGHI");
    finish(&lookup, &first);
    lookup_release(&lookup);
}

/* The contexts grow, timings are 10% off, and one in twenty is five times too long. */
TEST(the_cost_of_a_row_is_learnt_from_noisy_timings_whatever_the_guess)
{
    static const double shares[] = {0.005, 0.2, 1};
    unsigned seed = 1;

    for (size_t i = 0; i < ARRAY_SIZE(shares); i++) {
        for (size_t j = 0; j < ARRAY_SIZE(shares); j++) {
            struct step_cost cost = step_cost_guess(shares[j]);

            for (int step = 0; step < 300; step++) {
                int n_rows = 1 + rand_r(&seed) % 32;
                double noise = rand_r(&seed) % 20 ? 0.9 + rand_r(&seed) % 21 / 100.0 : 5;

                step_cost_learn(&cost, n_rows,
                                (1 + step / 300.0) * (1 + shares[i] * n_rows) * noise);
            }

            /* What counts is how much longer 16 rows take than one. */
            double error =
                (1 + 16 * cost.share) / (1 + cost.share) / ((1 + 16 * shares[i]) / (1 + shares[i]));

            assert_true(error > 0.8 && error < 1.25);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_longest_match_is_drafted_and_a_loop_goes_on),
        cmocka_unit_test(an_earlier_answer_is_followed_and_found_again_after_any_edit),
        cmocka_unit_test(a_phrase_that_an_answer_repeats_is_taken_where_it_is_due),
        cmocka_unit_test(samples_of_one_prompt_draft_from_each_other_and_no_others_do),
        cmocka_unit_test(the_cost_of_a_row_is_learnt_from_noisy_timings_whatever_the_guess),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
