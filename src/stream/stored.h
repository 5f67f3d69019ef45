/* The results that earlier runs of a job left in files, whole or damaged, read as one list in order
 * of index and sample. They are read in step with the new run, so memory does not grow with them.
 *
 *     stored_add..., stored_rewind, stored_visit for each row of the new run, stored_close */
#ifndef ALIGN_STREAM_STORED_H
#define ALIGN_STREAM_STORED_H

#include "stream/result_queue.h"

struct stored_file {
    struct result_reader *reader;
    bool is_altered;    /* it fails its digest, and gives nothing */
    uint64_t n_results; /* error rows aside, here and below */
    uint64_t n_visited, n_taken;
};

/* Start one as `= {0}`, but for the callbacks, which may be NULL. */
struct stored {
    void (*warn)(void *context, const char *message);
    void *context;
    bool (*may_differ)(const char *option); /* between the job of a file and the wanted one */

    struct stored_file *files;
    size_t n_files, capacity;
    struct result_queue queue;
};

/* Adds the stream at PATH and, for a partial file, the rows that had finished ahead of it. One
 * whose receipt is torn adds nothing. Fails with status 65 for a stream that is bare or of another
 * job than WANTED, and with 66 for a file that cannot be read. */
int stored_add(struct stored *stored, const char *path, const struct receipt *wanted,
               struct error *err);

/* Appends ADVICE to an error of status 65. Returns -1. */
int stored_advise(struct error *err, const char *advice);

/* Goes to the first row of all files. */
int stored_rewind(struct stored *stored, struct error *err);

/* Calls VISIT with each result at PLACE's index and sample, and the number of its file. Calls must
 * ascend. */
int stored_visit(struct stored *stored, const struct row *place,
                 void (*visit)(void *context, size_t file, const struct row *row), void *context,
                 struct error *err);

void stored_close(struct stored *stored);

#endif
