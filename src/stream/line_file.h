/* The lines of a file or a pipe, as they are.  Internal to this folder.
 *
 * A regular file is read up to the size that it had on opening, so every pass sees the same. */
#ifndef ALIGN_STREAM_LINE_FILE_H
#define ALIGN_STREAM_LINE_FILE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/error.h"
#include "stream/row.h"

struct line_file {
    char *name; /* the path, or "<stdin>" */
    struct stat status;
    uint64_t line;     /* the number of the last one returned */
    off_t next_offset; /* in a regular file, of the one after it */

    int fd; /* -1 if the file is opened again for each read */
    bool ended;
    struct buffer data; /* unread from data.data[at] on */
    size_t at;
};

/* With SPOOL, a pipe is read to its end and becomes a regular file.  Close after a failure too. */
int line_file_open(struct line_file *file, const char *path, bool spool, struct error *err);
void line_file_close(struct line_file *file);

/* Returns 1 with a line, which lasts until the next call, or 0 at the end.  The newline is
 * missing from a torn last line, and from the pieces of one that is too long to be a row. */
int line_file_next(struct row_span *out, struct line_file *file, struct error *err);

/* Reads LENGTH bytes at OFFSET of a regular file, without moving on. */
int line_file_fetch(char *out, const struct line_file *file, off_t offset, size_t length,
                    struct error *err);

/* Goes back to where `next_offset` and `line` had these values. */
void line_file_seek(struct line_file *file, off_t next_offset, uint64_t line);

#endif
