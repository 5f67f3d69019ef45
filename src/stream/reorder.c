#include "stream/reorder.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/pipe.h"
#include "stream/partial.h"

enum {
    MIN_CAPACITY = 256,
    MAX_MEMORY_BYTES = 4 << 20,
    MIN_STALE_BYTES = 1 << 20, /* of written rows in the file, before it is made anew */
};

enum store {
    STORE_NONE, /* the row has not finished */
    STORE_MEMORY,
    STORE_FILE,
    STORE_EARLIER_RUN,
};

struct entry {
    union {
        char *line;
        struct result_reader *reader;
    };
    off_t offset;
    size_t length;
    enum store store;
};

struct reorder {
    struct reorder_options options;
    char *path; /* NULL for a temporary file */
    int fd;     /* -1 until a row needs it */
    off_t n_file_bytes;
    size_t n_waiting_bytes, n_memory_bytes; /* in the file, and in memory */

    struct entry *entries; /* a ring that starts at row `next` */
    size_t capacity;
    uint64_t next;
    struct buffer line;
};

struct reorder *reorder_new(const struct reorder_options *options)
{
    struct reorder *reorder = xmalloc(sizeof *reorder);

    *reorder = (struct reorder){
        .options = *options,
        .path = options->partial ? partial_ahead_path(options->partial) : NULL,
        .fd = -1,
        .entries = xcalloc(MIN_CAPACITY, sizeof(struct entry)),
        .capacity = MIN_CAPACITY,
    };
    return reorder;
}

static struct entry *entry_of(const struct reorder *reorder, uint64_t number)
{
    return &reorder->entries[number % reorder->capacity];
}

static void make_room(struct reorder *reorder, uint64_t number)
{
    while (number - reorder->next >= reorder->capacity) {
        size_t capacity = 2 * reorder->capacity;
        struct entry *entries = xcalloc(capacity, sizeof *entries);

        for (uint64_t i = reorder->next; i < reorder->next + reorder->capacity; i++)
            entries[i % capacity] = *entry_of(reorder, i);
        free(reorder->entries);
        reorder->entries = entries;
        reorder->capacity = capacity;
    }
}

static int name_file(const struct reorder *reorder, struct error *err)
{
    err->status = STATUS_IO;
    return error_prefix(err, "%s", reorder->path ? reorder->path : "a temporary file in $TMPDIR");
}

/* Sets `line` to the row of ENTRY. */
static int fetch(struct reorder *reorder, const struct entry *entry, struct error *err)
{
    buffer_clear(&reorder->line);

    char *room = buffer_reserve(&reorder->line, entry->length);
    int result = 0;

    if (entry->store == STORE_MEMORY)
        memcpy(room, entry->line, entry->length);
    else if (entry->store == STORE_EARLIER_RUN)
        result = result_reader_fetch(
            room, (struct row_place){entry->reader, entry->offset, entry->length}, err);
    else if (file_pread(room, reorder->fd, entry->length, (uint64_t)entry->offset, err) < 0)
        result = name_file(reorder, err);
    buffer_commit(&reorder->line, entry->length);
    return result;
}

static int copy_waiting(struct reorder *reorder, int fd, struct error *err)
{
    reorder->n_file_bytes = lseek(fd, 0, SEEK_CUR);
    for (size_t i = 0; i < reorder->capacity; i++) {
        struct entry *entry = entry_of(reorder, reorder->next + i);

        if (entry->store != STORE_FILE)
            continue;
        if (fetch(reorder, entry, err) < 0)
            return -1;
        if (file_write(fd, reorder->line.data, entry->length, err) < 0)
            return name_file(reorder, err);
        entry->offset = reorder->n_file_bytes;
        reorder->n_file_bytes += (off_t)entry->length;
    }
    return 0;
}

/* Starts a file that holds only the rows that still wait. */
static int renew_file(struct reorder *reorder, struct error *err)
{
    const char *partial = reorder->options.partial;
    int fd =
        partial ? partial_open_draft(partial, reorder->options.receipt, err) : pipe_open_spool(err);

    if (fd < 0)
        return -1;
    if (copy_waiting(reorder, fd, err) < 0 ||
        (partial && partial_publish_draft(fd, partial, reorder->path, err) < 0)) {
        close(fd);
        return -1;
    }
    if (reorder->fd >= 0)
        close(reorder->fd);
    reorder->fd = fd;
    return 0;
}

static int store_in_file(struct entry *out, struct reorder *reorder, const struct buffer *line,
                         struct error *err)
{
    size_t n_stale_bytes = (size_t)reorder->n_file_bytes - reorder->n_waiting_bytes;

    if ((reorder->fd < 0 || n_stale_bytes > size_max(MIN_STALE_BYTES, reorder->n_waiting_bytes)) &&
        renew_file(reorder, err) < 0)
        return -1;
    if (file_write(reorder->fd, line->data, line->length, err) < 0)
        return name_file(reorder, err);
    *out = (struct entry){.offset = reorder->n_file_bytes, line->length, STORE_FILE};
    reorder->n_file_bytes += (off_t)line->length;
    reorder->n_waiting_bytes += line->length;
    return 0;
}

static int store(struct entry *out, struct reorder *reorder, const struct buffer *line,
                 struct row_place place, struct error *err)
{
    if (place.reader) {
        *out =
            (struct entry){.reader = place.reader, place.offset, place.length, STORE_EARLIER_RUN};
        return 0;
    }
    if (reorder->path || reorder->n_memory_bytes + line->length > MAX_MEMORY_BYTES)
        return store_in_file(out, reorder, line, err);
    *out = (struct entry){.line = xmemdup(line->data, line->length), 0, line->length, STORE_MEMORY};
    reorder->n_memory_bytes += line->length;
    return 0;
}

static void forget(struct reorder *reorder, struct entry *entry)
{
    if (entry->store == STORE_FILE)
        reorder->n_waiting_bytes -= entry->length;
    if (entry->store == STORE_MEMORY) {
        reorder->n_memory_bytes -= entry->length;
        free(entry->line);
    }
    entry->store = STORE_NONE;
}

static int write_next(struct reorder *reorder, const struct buffer *line, struct error *err)
{
    const struct reorder_options *options = &reorder->options;
    struct row row;

    if (row_scan(&row, line->data, line->length, err) < 0)
        return error_prefix(err, "cannot write a row that could not be read back");
    if (options->on_row)
        options->on_row(options->context, &row);
    if (result_writer_put(options->writer, &row, options->receipt->shard, err) < 0)
        return -1;
    forget(reorder, entry_of(reorder, reorder->next++));
    return 0;
}

int reorder_put(struct reorder *reorder, uint64_t number, const struct buffer *line,
                struct row_place place, struct error *err)
{
    if (number != reorder->next) {
        make_room(reorder, number);
        return store(entry_of(reorder, number), reorder, line, place, err);
    }
    if (write_next(reorder, line, err) < 0)
        return -1;
    while (entry_of(reorder, reorder->next)->store != STORE_NONE)
        if (fetch(reorder, entry_of(reorder, reorder->next), err) < 0 ||
            write_next(reorder, &reorder->line, err) < 0)
            return -1;
    return 0;
}

uint64_t reorder_next(const struct reorder *reorder)
{
    return reorder->next;
}

void reorder_free(struct reorder *reorder)
{
    if (!reorder)
        return;
    if (reorder->fd >= 0 && reorder->path && reorder->n_waiting_bytes == 0)
        unlink(reorder->path);
    if (reorder->fd >= 0)
        close(reorder->fd);
    for (size_t i = 0; i < reorder->capacity; i++)
        forget(reorder, &reorder->entries[i]);
    buffer_free(&reorder->line);
    free(reorder->entries);
    free(reorder->path);
    free(reorder);
}
