#include "stream/resume.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "stream/result_queue.h"

struct source {
    struct result_reader *reader;
    bool is_leftover;   /* a partial file of this output */
    uint64_t n_untaken; /* its results that the output does not hold */
};

struct resume {
    const struct output *output;
    const struct receipt *receipt; /* while opening */
    struct source *sources;        /* [n_sources] */
    size_t n_sources, sources_capacity;
    char **warnings; /* [n_warnings] */
    size_t n_warnings, warnings_capacity;
    struct result_queue queue;
    uint64_t n_taken;
};

/* Reads the stream through once, to count its results and to see whether they can be trusted. */
static int survey(struct resume *resume, struct source *source, struct error *err)
{
    struct result_reader *reader = source->reader;
    int result;

    while ((result = result_reader_next(reader, err)) > 0)
        source->n_untaken += result_reader_row(reader)->type != ROW_ERROR;
    if (result < 0)
        return -1;
    if (result_reader_was_altered(reader)) {
        ARRAY_GROW(resume->warnings, resume->warnings_capacity, resume->n_warnings + 1);
        resume->warnings[resume->n_warnings++] =
            xasprintf("%s: its rows do not match its rows_sha256, so none of them is taken over",
                      result_reader_name(reader));
        return 0;
    }
    result_reader_rewind(reader);
    return result_queue_add(&resume->queue, reader, resume->n_sources, err);
}

/* A stream whose receipt is torn has nothing to give, and is no error. */
static int add_source(struct resume *resume, const char *path, bool is_leftover, struct error *err)
{
    struct source source = {.is_leftover = is_leftover};

    if (result_reader_open(&source.reader, path, RESULTS_SALVAGE, err) < 0)
        return -1;

    const struct receipt *receipt = result_reader_receipt(source.reader);
    int result = 0;

    if (receipt && receipt_check_job(receipt, resume->receipt, err) < 0)
        result = error_prefix(err, "%s", result_reader_name(source.reader));
    else if (receipt)
        result = survey(resume, &source, err);
    if (!receipt || result < 0) {
        result_reader_close(source.reader);
        return result;
    }
    ARRAY_GROW(resume->sources, resume->sources_capacity, resume->n_sources + 1);
    resume->sources[resume->n_sources++] = source;
    return 0;
}

static int advise(struct error *err, const char *advice)
{
    return err && err->status == STATUS_DATA ? error_append(err, "; %s", advice) : -1;
}

/* Backups of other jobs are what earlier runs chose to keep, and none of our business. */
static void add_backups(struct resume *resume)
{
    char **paths;
    size_t count = output_list_backups(&paths, resume->output);

    for (size_t i = 0; i < count; i++) {
        add_source(resume, paths[i], true, NULL);
        free(paths[i]);
    }
    free(paths);
}

static int add_own_files(struct resume *resume, struct error *err)
{
    static const char advice[] = "resume with the same checkpoint and options, or leave out "
                                 "--resume to start again";
    const char *path = output_path(resume->output);

    if (!path)
        return error_set(err, STATUS_USAGE, "--resume needs --out with a regular file");
    if (add_source(resume, output_partial_path(resume->output), true, err) < 0)
        return advise(err, advice);
    add_backups(resume);

    /* Once this job has begun here, an output of another one is what it set out to replace. */
    bool begun = resume->n_sources > 0;

    if (file_exists(path) && add_source(resume, path, false, err) < 0 && !begun)
        return advise(err, advice);
    return 0;
}

static int add_sources(struct resume *resume, const struct resume_options *options,
                       struct error *err)
{
    /* These come first so that they keep their descriptors: the output will rename them. */
    if (options->resume && add_own_files(resume, err) < 0)
        return -1;
    for (size_t i = 0; i < options->n_reuse; i++)
        if (add_source(resume, options->reuse[i], false, err) < 0)
            return advise(err, "--reuse takes streams of the same checkpoint and options");
    return 0;
}

int resume_open(struct resume **out, const struct resume_options *options,
                const struct output *output, const struct receipt *receipt, struct error *err)
{
    struct resume *resume = xcalloc(1, sizeof *resume);

    resume->output = output;
    resume->receipt = receipt;
    if (add_sources(resume, options, err) < 0) {
        resume_close(resume);
        return -1;
    }
    resume->receipt = NULL;
    *out = resume;
    return 0;
}

const char *resume_warning(const struct resume *resume, size_t number)
{
    return number < resume->n_warnings ? resume->warnings[number] : NULL;
}

int resume_take(struct buffer *line, struct resume *resume, const struct row_head *head,
                struct error *err)
{
    const struct row wanted = {.index = head->index, .sample = head->sample};
    const struct row *row;
    size_t source;
    int found = 0;

    while ((row = result_queue_peek(&source, &resume->queue)) && row_compare(row, &wanted) <= 0) {
        if (row_compare(row, &wanted) == 0 && row_answers(row, head->request)) {
            if (!found)
                row_relabel(line, row, head->shard, head->input);
            found = 1;
            resume->sources[source].n_untaken--;
        }
        if (result_queue_advance(&resume->queue, err) < 0)
            return -1;
    }
    resume->n_taken += found;
    return found;
}

uint64_t resume_count(const struct resume *resume)
{
    return resume->n_taken;
}

/* By identity, since the output has renamed the files since they were opened. */
static bool is_used_up(const struct resume *resume, const char *path)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return false;
    for (size_t i = 0; i < resume->n_sources; i++) {
        const struct source *source = &resume->sources[i];

        if (source->is_leftover && file_is_same(result_reader_stat(source->reader), &status))
            return source->n_untaken == 0;
    }
    return false;
}

void resume_clean_up(struct resume *resume)
{
    char **paths;
    size_t count = output_list_backups(&paths, resume->output);

    for (size_t i = 0; i < count; i++) {
        if (is_used_up(resume, paths[i]))
            unlink(paths[i]);
        free(paths[i]);
    }
    free(paths);
}

void resume_close(struct resume *resume)
{
    if (!resume)
        return;
    for (size_t i = 0; i < resume->n_sources; i++)
        result_reader_close(resume->sources[i].reader);
    for (size_t i = 0; i < resume->n_warnings; i++)
        free(resume->warnings[i]);
    result_queue_free(&resume->queue);
    free(resume->sources);
    free(resume->warnings);
    free(resume);
}
