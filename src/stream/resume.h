/* Takes over finished rows from earlier runs of the same job.
 *
 *     output_open, resume_open, result_writer_open,
 *     resume_take for each result in turn,
 *     result_writer_finish, output_commit, resume_clean_up; resume_close
 *
 * Earlier files are only read, in step with the run, so memory does not grow with them.  The
 * output sets an old partial file aside before it writes, and a later resume reads all that were
 * set aside.  So every finished row is in some file at every moment. */
#ifndef ALIGN_STREAM_RESUME_H
#define ALIGN_STREAM_RESUME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "stream/output.h"
#include "stream/receipt.h"
#include "stream/row.h"

struct resume_options {
    bool resume;              /* from the output and its partial files */
    const char *const *reuse; /* [n_reuse] paths of other streams, or of the output */
    size_t n_reuse;
};

struct resume;

/* Call it before anything is written to OUTPUT; it changes no file.  With no option set it
 * succeeds and has nothing to give.  Fails with status 65 for a stream of another job than
 * RECEIPT's or one that is bare, 66 for a file to reuse that cannot be read, and 64 for
 * resuming an output that is no regular file. */
int resume_open(struct resume **out, const struct resume_options *options,
                const struct output *output, const struct receipt *receipt, struct error *err);

/* Notes for the user, such as a file that was passed over; NULL from the last one on. */
const char *resume_warning(const struct resume *resume, size_t number);

/* Returns 1 and appends to LINE the finished result with HEAD's index, sample and request, under
 * HEAD's `rid` and `input`; 0 if there is none.  Calls must ascend by index, then sample.
 * Error rows are never taken over. */
int resume_take(struct buffer *line, struct resume *resume, const struct row_head *head,
                struct error *err);

/* The summary's n_reused. */
uint64_t resume_count(const struct resume *resume);

/* After output_commit: removes the old partial files whose results are all in the output now. */
void resume_clean_up(struct resume *resume);

void resume_close(struct resume *resume);

#endif
