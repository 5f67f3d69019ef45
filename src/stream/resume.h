/* Takes over finished rows from earlier runs of the same job.
 *
 *     output_open, resume_open, resume_begin, result_writer_open,
 *     resume_take for each result in turn,
 *     result_writer_finish, resume_commit; resume_close
 *
 * An old partial file is set aside before the new one is written, and a later resume reads all that
 * were set aside.  A file goes only when all its rows are in others.  So every finished row is in
 * some file at every moment, and in two at most. */
#ifndef ALIGN_STREAM_RESUME_H
#define ALIGN_STREAM_RESUME_H

#include "stream/output.h"
#include "stream/result_reader.h"

struct path_list {
    const char **paths;
    size_t count;
};

struct resume_options {
    bool resume;             /* from the output and its partial files */
    struct path_list reuse;  /* other streams, or the output */
    struct path_list extend; /* streams of other jobs, which may be the output's own files */

    /* Or NULL. */
    void (*warn)(void *context, const char *message);
    void *context;
};

struct resume;

/* Call it before anything is written to OUTPUT; it changes no file.  With no option set it
 * succeeds and has nothing to give.  Fails with status 65 for a stream of another job than
 * RECEIPT's or one that is bare, 66 for a file to reuse that cannot be read, and 64 for
 * resuming an output that is no regular file. */
int resume_open(struct resume **out, const struct resume_options *options, struct output *output,
                const struct receipt *receipt, struct error *err);

/* Sets the old partial files aside, and removes the rows that they repeat. */
int resume_begin(struct resume *resume, struct error *err);

/* Returns 1 and appends to LINE the finished result with HEAD's index, sample and request, under
 * HEAD's `rid` and `input`; 0 if there is none.  *PLACE is then where that line can be read again
 * but for its `rid`, or has no reader.  Calls must ascend by index, then sample.  Error rows are
 * never taken over. */
int resume_take(struct buffer *line, struct row_place *place, struct resume *resume,
                const struct row_head *head, struct error *err);

/* In place of output_commit.  Removes the old files whose results are all in the output now, and
 * keeps, with a warning, those that hold others. */
int resume_commit(struct resume *resume, struct error *err);

void resume_close(struct resume *resume);

#endif
