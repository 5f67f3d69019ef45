/* Takes rows as they finish, and writes them in the order of the input.
 *
 * A row that is not due yet waits on disk.  For a stream that can be resumed that is
 * FILE.partial.ahead, where a resume finds it after any crash.  For any other it is a temporary
 * file, once the waiting rows are too many for memory. */
#ifndef ALIGN_STREAM_REORDER_H
#define ALIGN_STREAM_REORDER_H

#include "stream/result_reader.h"
#include "stream/result_writer.h"

struct reorder_options {
    struct result_writer *writer;
    const struct receipt *receipt;
    const char *partial; /* the locked FILE.partial; NULL if there will be no resume */

    /* Or NULL.  Sees each row as it is written. */
    void (*on_row)(void *context, const struct row *row);
    void *context;
};

struct reorder;

/* What OPTIONS points to must outlive it. */
struct reorder *reorder_new(const struct reorder_options *options);

/* LINE is row NUMBER of the stream, from 0; each comes once.  If PLACE has a reader, the row is on
 * disk already, and is read from there again when it is due.  Fails with status 74. */
int reorder_put(struct reorder *reorder, uint64_t number, const struct buffer *line,
                struct row_place place, struct error *err);

/* The number of the row that is due. */
uint64_t reorder_next(const struct reorder *reorder);

/* Removes the file, unless rows still wait in it.  Accepts NULL. */
void reorder_free(struct reorder *reorder);

#endif
