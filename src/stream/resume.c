#include "stream/resume.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "stream/partial.h"
#include "stream/stored.h"
#include "stream/thin.h"

struct resume {
    struct output *output;
    struct stored stored; /* the output's own files, then those to reuse */
    size_t n_own;
};

static bool is_at(const struct stored_file *file, const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && file_is_same(result_reader_stat(file->reader), &status);
}

static bool is_listed(const struct path_list *list, const char *path)
{
    struct stat wanted, listed;

    for (size_t i = 0; i < list->count; i++)
        if (stat(path, &wanted) == 0 && stat(list->paths[i], &listed) == 0 &&
            file_is_same(&wanted, &listed))
            return true;
    return false;
}

static int add_own_files(struct resume *resume, const struct path_list *extend,
                         const struct receipt *receipt, struct error *err)
{
    static const char advice[] = "resume with the same checkpoint and options, or leave out "
                                 "--resume to start again";
    const char *path = output_path(resume->output);
    const char *partial = output_partial_path(resume->output);
    struct stored *stored = &resume->stored;
    char **backups;

    if (!path)
        return error_set(err, STATUS_USAGE, "--resume needs --out with a regular file");
    if (stored_add(stored, partial, receipt, err) < 0 && !is_listed(extend, partial))
        return stored_advise(err, advice);

    /* Backups of other jobs are what earlier runs chose to keep, and none of our business. */
    for (size_t i = partial_list_backups(&backups, partial); i > 0; i--) {
        stored_add(stored, backups[i - 1], receipt, NULL);
        free(backups[i - 1]);
    }
    free(backups);

    /* Once this job has begun here, an output of another one is what it set out to replace. */
    bool is_replaced = stored->n_files > 0 || is_listed(extend, path);

    if (file_exists(path) && stored_add(stored, path, receipt, err) < 0 && !is_replaced)
        return stored_advise(err, advice);
    resume->n_own = stored->n_files;
    return 0;
}

int resume_open(struct resume **out, const struct resume_options *options, struct output *output,
                const struct receipt *receipt, struct error *err)
{
    struct resume *resume = xmalloc(sizeof *resume);

    *resume = (struct resume){output, {options->warn, options->context}};

    /* These come first so that they keep their descriptors: the output will rename them. */
    int result = options->resume ? add_own_files(resume, &options->extend, receipt, err) : 0;

    for (size_t i = 0; result == 0 && i < options->reuse.count; i++)
        if (stored_add(&resume->stored, options->reuse.paths[i], receipt, err) < 0)
            result = stored_advise(err, "--reuse takes streams of the same checkpoint and options");
    if (result < 0) {
        resume_close(resume);
        return -1;
    }
    *out = resume;
    return 0;
}

/* The name that FILE has among those that were set aside, for the caller to free; or NULL. */
static char *backup_path(const struct resume *resume, const struct stored_file *file)
{
    char **backups;
    char *found = NULL;

    for (size_t i = partial_list_backups(&backups, output_partial_path(resume->output)); i > 0; i--)
        if (!found && is_at(file, backups[i - 1]))
            found = backups[i - 1];
        else
            free(backups[i - 1]);
    free(backups);
    return found;
}

/* The finished output, which is never rewritten, and then the largest, which costs most. */
static int compare_worth(const void *a, const void *b, void *path)
{
    uint64_t worth_a = is_at(a, path) ? UINT64_MAX : ((const struct stored_file *)a)->n_results;
    uint64_t worth_b = is_at(b, path) ? UINT64_MAX : ((const struct stored_file *)b)->n_results;

    return (worth_a < worth_b) - (worth_a > worth_b);
}

/* From the least worth up, so that a row which is being copied has no other repeat left. */
static int thin_own_files(struct resume *resume, struct error *err)
{
    struct stored_file *files = resume->stored.files;
    int result = 0;

    qsort_r(files, resume->n_own, sizeof *files, compare_worth,
            (void *)output_path(resume->output));
    for (size_t i = resume->n_own - 1; i > 0 && result == 0; i--) {
        char *path = files[i].is_altered ? NULL : backup_path(resume, &files[i]);

        if (path)
            result = thin_file(files, i, path, output_partial_path(resume->output), err);
        free(path);
    }
    return result;
}

int resume_begin(struct resume *resume, struct error *err)
{
    if (resume->n_own > 1 &&
        (output_start(resume->output, err) < 0 || thin_own_files(resume, err) < 0))
        return -1;
    return stored_rewind(&resume->stored, err);
}

struct search {
    struct stored *stored;
    const struct row_head *head;
    struct buffer *line;
    struct row_place *place;
    bool found;
};

static void consider(void *context, size_t file, const struct row *row)
{
    struct search *search = context;
    const char *input = search->head->input;

    if (!row_answers(row, search->head->request))
        return;
    search->stored->files[file].n_taken++;
    if (search->found)
        return;
    search->found = true;
    row_relabel(search->line, row, search->head->shard, input);
    if (row->input.length == strlen(input) && !memcmp(row->input.text, input, row->input.length))
        *search->place = result_reader_place(search->stored->files[file].reader);
}

int resume_take(struct buffer *line, struct row_place *place, struct resume *resume,
                const struct row_head *head, struct error *err)
{
    const struct row wanted = {.index = head->index, .sample = head->sample};
    struct search search = {&resume->stored, head, line, place};

    *place = (struct row_place){0};
    return stored_visit(&resume->stored, &wanted, consider, &search, err) < 0 ? -1 : search.found;
}

/* A few rows that gave way to those of corrected prompts are no loss. Rows beyond this run's
 * records are, and so is a whole stream of other prompts. */
static bool would_lose_rows(const struct stored_file *file)
{
    return !file->is_altered && file->n_results > 0 &&
           (file->n_visited < file->n_results || file->n_taken == 0);
}

static void warn_kept(const struct stored *stored, const struct stored_file *file, const char *path)
{
    char *message = xasprintf("%" PRIu64 " finished rows that this run did not ask for are set "
                              "aside in %s; a later --resume finds them there",
                              file->n_results - file->n_taken, path);

    if (stored->warn && !file->is_altered)
        stored->warn(stored->context, message);
    free(message);
}

int resume_commit(struct resume *resume, struct error *err)
{
    const struct stored *stored = &resume->stored;
    const char *path = output_path(resume->output);

    for (size_t i = 0; path && i < stored->n_files; i++)
        if (would_lose_rows(&stored->files[i]) && is_at(&stored->files[i], path) &&
            partial_keep(output_partial_path(resume->output), path, err) < 0)
            return -1;
    if (output_commit(resume->output, err) < 0)
        return -1;
    for (size_t i = 0; path && i < stored->n_files; i++) {
        const struct stored_file *file = &stored->files[i];
        char *backup = backup_path(resume, file);

        if (backup && file->n_taken < file->n_results)
            warn_kept(stored, file, backup);
        else if (backup && i < resume->n_own)
            unlink(backup);
        free(backup);
    }
    return 0;
}

void resume_close(struct resume *resume)
{
    if (!resume)
        return;
    stored_close(&resume->stored);
    free(resume);
}
