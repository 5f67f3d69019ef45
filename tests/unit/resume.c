/* Resuming, around a stand-in for generation that can stop anywhere, as a kill would stop it. */
#include "tests/unit/unit.h"

#include <glob.h>
#include <unistd.h>

#include "stream/reorder.h"
#include "stream/resume.h"

enum {
    N_RECORDS = 4,
    N_SAMPLES = 2,
    N_RESULTS = N_RECORDS * N_SAMPLES,
};

struct run {
    const char *out, *job, *request, *input; /* NULL for the usual */
    struct sharding shard;
    struct resume_options options;
    int die_after; /* this many lines, the receipt included; 0 for never */
    int n_results; /* 0 for all */
    int slow;      /* a result, from 1, that finishes last unless it is taken over; 0 for none */

    uint64_t n_reused;
    bool warned;
    struct error err;
};

static struct receipt make_receipt(const struct run *run)
{
    return (struct receipt){
        .version = "0",
        .job = run->job ? run->job : "j",
        .checkpoint = {"", ""},
        .tokenizer = "",
        .numerics = "",
        .backend = {"", "", ""},
        .engine = {""},
        .sampling = "{}",
        .shard = run->shard.count ? run->shard : (struct sharding){0, 1},
    };
}

static void put(struct reorder *reorder, uint64_t number, const struct row_head *head)
{
    struct buffer line = {0};
    int64_t result = (int64_t)head->index * N_SAMPLES + head->sample;

    row_write_score(&line, head, &(struct score_row){.logprob = (double)-result});
    assert_int_equal(reorder_put(reorder, number, &line, (struct row_place){0}, NULL), 0);
    buffer_free(&line);
}

/* Returns whether it got to the end. */
static bool write_rows(struct run *run, struct resume *resume, struct reorder *reorder)
{
    struct row_head head = {
        .shard = make_receipt(run).shard,
        .request = run->request ? run->request : "r",
        .input = run->input ? run->input : "1",
    };
    struct row_head slow = {0};
    int n_rows = 0;

    for (int i = 0; i < (run->n_results ? run->n_results : N_RESULTS); i++) {
        struct buffer line = {0};
        struct row_place place;

        head.index = i / N_SAMPLES;
        head.sample = i % N_SAMPLES;
        if (!sharding_holds(head.shard, head.index))
            continue;
        if (1 + n_rows == run->die_after)
            return false;
        if (resume_take(&line, &place, resume, &head, NULL) > 0) {
            assert_int_equal(reorder_put(reorder, n_rows, &line, place, NULL), 0);
            run->n_reused++;
        } else if (i + 1 == run->slow) {
            slow = head;
        } else {
            put(reorder, n_rows, &head);
        }
        buffer_free(&line);
        n_rows++;
    }
    if (1 + n_rows == run->die_after)
        return false;
    if (slow.input)
        put(reorder, reorder_next(reorder), &slow);
    return true;
}

static void on_warning(void *run, const char *message)
{
    (void)message;
    ((struct run *)run)->warned = true;
}

/* Returns the exit status. */
static int generate(struct run *run)
{
    struct receipt receipt = make_receipt(run);
    struct result_writer *writer;
    struct output *output;
    struct resume *resume;

    run->options.warn = on_warning;
    run->options.context = run;
    assert_int_equal(output_open(&output, run->out ? run->out : "out", NULL), 0);
    if (resume_open(&resume, &run->options, output, &receipt, &run->err) < 0) {
        output_close(output);
        return run->err.status;
    }
    assert_int_equal(resume_begin(resume, NULL), 0);
    assert_int_equal(result_writer_open(&writer, output, &receipt, NULL), 0);

    struct reorder *reorder =
        reorder_new(&(struct reorder_options){writer, &receipt, output_partial_path(output)});
    bool ended = write_rows(run, resume, reorder);

    reorder_free(reorder);
    if (ended) {
        assert_int_equal(result_writer_finish(writer, &(struct summary){0}, NULL), 0);
        assert_int_equal(resume_commit(resume, NULL), 0);
    }
    result_writer_free(writer);
    resume_close(resume);
    output_close(output);
    return 0;
}

#define GENERATE(...) assert_int_equal(generate(&(struct run){__VA_ARGS__}), 0)

static struct buffer whole; /* what an undisturbed run writes */

static void save(const char *path, const char *data, size_t size)
{
    FILE *file = fopen(path, "w");

    assert_int_equal(fwrite(data, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

static void assert_holds(const char *path, const char *expected)
{
    struct buffer contents = {0};

    assert_int_equal(file_read(&contents, path, SIZE_MAX, NULL), 0);
    assert_string_equal(contents.data, expected);
    buffer_free(&contents);
}

static void assert_files(const char *expected)
{
    struct buffer names = {0};
    glob_t found;

    assert_int_equal(glob("*", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        buffer_printf(&names, "%s%s", i ? " " : "", found.gl_pathv[i]);
    assert_string_equal(names.data, expected);
    globfree(&found);
    buffer_free(&names);
}

static void assert_resumes(uint64_t n_reused)
{
    struct run run = {.options.resume = true};

    assert_int_equal(generate(&run), 0);
    assert_int_equal(run.n_reused, n_reused);
    assert_holds("out", whole.data);
}

static size_t line_start(int number)
{
    const char *at = whole.data;

    while (number-- > 0)
        at = strchr(at, '\n') + 1;
    return at - whole.data;
}

TEST(a_cut_at_any_byte_keeps_exactly_the_whole_rows)
{
    size_t n_lines = 0;
    char *unfinished = xmemdup(whole.data, line_start(1 + N_RESULTS));

    /* These runs end before the commit, whose sync would take most of the time. */
    for (size_t cut = 0; cut <= whole.length; n_lines += whole.data[cut++] == '\n') {
        struct run run = {.options.resume = true, .die_after = 1 + N_RESULTS};

        save(cut % 2 ? "out" : "out.partial", whole.data, cut);
        assert_int_equal(generate(&run), 0);
        assert_int_equal(run.n_reused, n_lines ? size_min(n_lines - 1, N_RESULTS) : 0);
        assert_holds("out.partial", unfinished);
        unlink("out");
        unlink("out.partial");
        unlink("out.partial~");
    }
    free(unfinished);
}

TEST(crashes_during_resumes_lose_nothing)
{
    GENERATE(.die_after = 7);
    GENERATE(.options.resume = true, .die_after = 3);
    GENERATE(.options.resume = true, .die_after = 1);
    GENERATE(.options.resume = true, .die_after = 5);
    GENERATE(.options.resume = true, .die_after = 2);
    assert_int_equal(truncate("out.partial", 30), 0);
    assert_resumes(6);
    assert_files("out");
}

/* How many times the files hold the row of each result; returns the most. */
static int count_copies(int counts[N_RESULTS])
{
    int most = 0;
    glob_t found = {0};

    memset(counts, 0, N_RESULTS * sizeof *counts);
    glob("out*", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct buffer contents = {0};

        assert_int_equal(file_read(&contents, found.gl_pathv[i], SIZE_MAX, NULL), 0);
        for (int j = 0; j < N_RESULTS; j++) {
            char start[64];

            snprintf(start, sizeof start, "\"index\":%d,\"sample\":%d,", j / N_SAMPLES,
                     j % N_SAMPLES);
            counts[j] += strstr(contents.data, start) != NULL;
            most = counts[j] > most ? counts[j] : most;
        }
        buffer_free(&contents);
    }
    globfree(&found);
    return most;
}

TEST(any_runs_in_a_row_keep_each_finished_row_once_or_twice)
{
    unsigned seed = 1;

    for (int round = 0; round < 40; round++) {
        int before[N_RESULTS] = {0}, after[N_RESULTS];
        uint64_t n_finished = 0;

        for (int i = 0; i < 8; i++) {
            uint64_t n_shards = 1 + (rand_r(&seed) % 4 == 0);

            GENERATE(.options.resume = true, .die_after = rand_r(&seed) % (2 + N_RESULTS),
                     .n_results = 1 + rand_r(&seed) % N_RESULTS, .slow = rand_r(&seed) % N_RESULTS,
                     .shard = {rand_r(&seed) % n_shards, n_shards});
            assert_in_range(count_copies(after), 0, 2);
            for (int j = 0; j < N_RESULTS; j++)
                assert_true(after[j] > 0 || before[j] == 0);
            memcpy(before, after, sizeof before);
        }
        for (int j = 0; j < N_RESULTS; j++)
            n_finished += before[j] > 0;
        assert_resumes(n_finished);
        assert_files("out");
        unlink("out");
    }
}

TEST(rows_that_finish_early_outlast_a_crash)
{
    GENERATE(.slow = 2, .die_after = 7);
    assert_files("out.partial out.partial.ahead");
    assert_resumes(5);
    assert_files("out");
}

TEST(garbage_is_never_taken_and_hides_no_row)
{
    struct buffer damaged = {0};

    buffer_append(&damaged, whole.data, line_start(7));
    memset(damaged.data + line_start(3) - 20, 0, 30);
    memset(buffer_reserve(&damaged, 100000), 0, 100000);
    buffer_commit(&damaged, 100000);
    buffer_append_string(&damaged, "}\n{\"row_type\":\"score\",\"index\":3,\"sample\":0}\n");
    save("out.partial", damaged.data, damaged.length);
    assert_resumes(4);

    unlink("out");
    memset(damaged.data, 0, damaged.length);
    save("out.partial", damaged.data, damaged.length);
    assert_resumes(0);
    buffer_free(&damaged);
}

TEST(what_is_not_this_job_is_refused_and_left_alone)
{
    static const char *const others[] = {"notes", "{\n  \"row_type\": \"receipt\"\n}\n"};
    struct run run = {.job = "k", .options.resume = true};

    save("out.partial", whole.data, whole.length);
    assert_int_equal(generate(&run), STATUS_DATA);
    assert_contains(run.err.message, "out.partial: another job");
    assert_holds("out.partial", whole.data);
    assert_files("out.partial");

    rename("out.partial", "out");
    assert_int_equal(generate(&run), STATUS_DATA);
    assert_files("out");

    save("out", whole.data + line_start(1), line_start(3) - line_start(1));
    assert_int_equal(generate(&run), STATUS_DATA);
    assert_contains(run.err.message, "bare");

    for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
        save("out", others[i], strlen(others[i]));
        assert_int_equal(generate(&run), STATUS_DATA);
        assert_holds("out", others[i]);
    }
    run.out = "/dev/null";
    assert_int_equal(generate(&run), STATUS_USAGE);
}

TEST(the_files_of_the_job_that_is_being_replaced_are_no_obstacle)
{
    GENERATE(.job = "k");
    GENERATE(.job = "k", .die_after = 3);
    GENERATE(.die_after = 4);
    assert_resumes(3);
    assert_files("out out.partial.~1~");
}

TEST(rows_for_other_requests_are_neither_taken_nor_thrown_away)
{
    GENERATE(.request = "q", .die_after = 4);
    assert_resumes(0);
    assert_files("out out.partial~");
}

TEST(reused_rows_get_this_runs_rid_and_input)
{
    const char *paths[] = {"s2", "s0", "s0", "out"};
    struct run run = {.options.reuse = {paths, ARRAY_SIZE(paths)}};

    GENERATE(.out = "s0", .shard = {0, 4}, .input = "\"old\"");
    GENERATE(.out = "s2", .shard = {2, 4}, .input = "\"old\"");
    GENERATE(.shard = {3, 4});
    assert_int_equal(generate(&run), 0);
    assert_int_equal(run.n_reused, 6);
    assert_holds("out", whole.data);

    unlink("s2");
    assert_int_equal(generate(&run), STATUS_NO_INPUT);
}

TEST(a_stream_that_fails_its_digest_gives_no_row)
{
    struct run run = {.options.resume = true};
    char *altered = xstrdup(whole.data);

    strstr(altered, "\"logprob\":-3")[11] = '4';
    save("out", altered, whole.length);
    assert_int_equal(generate(&run), 0);
    assert_true(run.warned);
    assert_int_equal(run.n_reused, 0);
    assert_holds("out", whole.data);
    free(altered);
}

static int enter_folder(void **state)
{
    if (unit_make_folder(state) < 0 || chdir(*state) < 0 || generate(&(struct run){0}) != 0)
        return -1;
    return file_read(&whole, "out", SIZE_MAX, NULL) < 0 ? -1 : unlink("out");
}

static int leave_folder(void **state)
{
    buffer_free(&whole);
    return unit_remove_folder(state);
}

#define test_in_folder(name) cmocka_unit_test_setup_teardown(name, enter_folder, leave_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_in_folder(a_cut_at_any_byte_keeps_exactly_the_whole_rows),
        test_in_folder(crashes_during_resumes_lose_nothing),
        test_in_folder(any_runs_in_a_row_keep_each_finished_row_once_or_twice),
        test_in_folder(rows_that_finish_early_outlast_a_crash),
        test_in_folder(garbage_is_never_taken_and_hides_no_row),
        test_in_folder(what_is_not_this_job_is_refused_and_left_alone),
        test_in_folder(the_files_of_the_job_that_is_being_replaced_are_no_obstacle),
        test_in_folder(rows_for_other_requests_are_neither_taken_nor_thrown_away),
        test_in_folder(reused_rows_get_this_runs_rid_and_input),
        test_in_folder(a_stream_that_fails_its_digest_gives_no_row),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
