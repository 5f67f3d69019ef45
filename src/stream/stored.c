#include "stream/stored.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/file.h"
#include "stream/partial.h"

static void warn_altered(const struct stored *stored, const struct result_reader *reader)
{
    char *message =
        xasprintf("%s: its rows do not match its rows_sha256, so none of them is taken over",
                  result_reader_name(reader));

    if (stored->warn)
        stored->warn(stored->context, message);
    free(message);
}

static int add_file(struct stored *stored, const char *path, const struct receipt *wanted,
                    struct error *err)
{
    struct stored_file file = {0};

    if (result_reader_open(&file.reader, path, RESULTS_SALVAGE, err) < 0)
        return -1;

    const struct receipt *receipt = result_reader_receipt(file.reader);
    int result = 0;

    if (receipt && receipt_check_kin(receipt, wanted, stored->may_differ, err) < 0)
        result = error_prefix(err, "%s", result_reader_name(file.reader));
    else if (receipt)
        result = result_reader_survey(&file.n_results, &file.is_altered, file.reader, err);
    if (!receipt || result < 0) {
        result_reader_close(file.reader);
        return result;
    }
    if (file.is_altered)
        warn_altered(stored, file.reader);
    ARRAY_GROW(stored->files, stored->capacity, stored->n_files + 1);
    stored->files[stored->n_files++] = file;
    return 0;
}

int stored_add(struct stored *stored, const char *path, const struct receipt *wanted,
               struct error *err)
{
    if (add_file(stored, path, wanted, err) < 0)
        return -1;

    char *ahead = partial_ahead_path(path);

    /* Nobody named this one, so it is no error if it is another job's. */
    if (file_exists(ahead))
        add_file(stored, ahead, wanted, NULL);
    free(ahead);
    return 0;
}

int stored_advise(struct error *err, const char *advice)
{
    return err && err->status == STATUS_DATA ? error_append(err, "; %s", advice) : -1;
}

int stored_rewind(struct stored *stored, struct error *err)
{
    stored->queue.count = 0;
    for (size_t i = 0; i < stored->n_files; i++) {
        struct stored_file *file = &stored->files[i];

        file->n_visited = 0;
        result_reader_rewind(file->reader);
        if (!file->is_altered && result_queue_add(&stored->queue, file->reader, i, err) < 0)
            return -1;
    }
    return 0;
}

int stored_visit(struct stored *stored, const struct row *place,
                 void (*visit)(void *context, size_t file, const struct row *row), void *context,
                 struct error *err)
{
    const struct row *row;
    size_t file;

    while ((row = result_queue_peek(&file, &stored->queue)) && row_compare(row, place) <= 0) {
        if (row_compare(row, place) == 0 && row->type != ROW_ERROR) {
            stored->files[file].n_visited++;
            visit(context, file, row);
        }
        if (result_queue_advance(&stored->queue, err) < 0)
            return -1;
    }
    return 0;
}

void stored_close(struct stored *stored)
{
    for (size_t i = 0; i < stored->n_files; i++)
        result_reader_close(stored->files[i].reader);
    result_queue_free(&stored->queue);
    free(stored->files);
}
