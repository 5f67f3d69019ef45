#include "stream/thin.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "stream/partial.h"

struct comparison {
    const struct row *row;
    bool is_repeat;
};

static void compare(void *context, size_t file, const struct row *other)
{
    struct comparison *comparison = context;
    struct row_span request = comparison->row->request;

    (void)file;
    comparison->is_repeat |= other->request.length == request.length &&
                             memcmp(other->request.text, request.text, request.length) == 0;
}

/* Counts the results of READER that OTHERS lack and, unless FD is -1, writes them to it. */
static int sift(uint64_t *out, int fd, struct result_reader *reader, struct stored *others,
                struct error *err)
{
    int result = stored_rewind(others, err);

    *out = 0;
    result_reader_rewind(reader);
    while (result >= 0 && (result = result_reader_next(reader, err)) > 0) {
        const struct row *row = result_reader_row(reader);
        struct comparison comparison = {row};

        if (row->type == ROW_ERROR)
            continue;
        result = stored_visit(others, row, compare, &comparison, err);
        if (result < 0 || comparison.is_repeat)
            continue;
        ++*out;
        if (fd >= 0)
            result = file_write(fd, row->line.text, row->line.length, err);
    }
    return result;
}

static int rewrite(struct stored_file *file, struct stored *others, const char *path,
                   const char *partial, struct error *err)
{
    int fd = partial_open_draft(partial, result_reader_receipt(file->reader), err);

    if (fd < 0)
        return -1;

    int result = sift(&file->n_results, fd, file->reader, others, err);

    if (result == 0)
        result = partial_publish_draft(fd, partial, path, err);
    close(fd);
    return result < 0 ? error_prefix(err, "%s", path) : 0;
}

/* Reads what PATH holds now, and so lets go of the old file's space. */
static int reopen(struct stored_file *file, const char *path, struct error *err)
{
    struct result_reader *reader;

    if (result_reader_open(&reader, path, RESULTS_SALVAGE, err) < 0)
        return -1;
    result_reader_close(file->reader);
    file->reader = reader;
    return 0;
}

int thin_file(struct stored_file *files, size_t n_kept, const char *path, const char *partial,
              struct error *err)
{
    struct stored others = {.files = files, .n_files = n_kept};
    struct stored_file *file = &files[n_kept];
    uint64_t n_own;
    int result = sift(&n_own, -1, file->reader, &others, err);

    if (result == 0 && n_own < file->n_results) {
        /* Its repeats may be the only copies that would outlast a power cut. */
        for (size_t i = 0; i < n_kept; i++)
            result_reader_sync(files[i].reader);
        if (rewrite(file, &others, path, partial, err) < 0 || reopen(file, path, err) < 0)
            result = -1;
    }
    if (result == 0 && n_own == 0)
        unlink(path);
    result_queue_free(&others.queue);
    return result;
}
