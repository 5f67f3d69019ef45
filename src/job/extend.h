/* --extend: lets completions go on from the rows of a job that stopped sooner, or drew fewer
 * samples, and was otherwise this one. */
#ifndef ALIGN_JOB_EXTEND_H
#define ALIGN_JOB_EXTEND_H

#include "job/sample.h"
#include "stream/stored.h"

/* Start one as `= {0}`, with the warning callback of `stored` if there is one. */
struct extension {
    struct stored stored;
    struct params *jobs; /* [stored.n_files] */
    struct arena arena;
};

/* Fails with status 65 for a stream whose job differs from JOB, whose RECEIPT this is, in anything
 * but the options that say how far to go, and with 66 for one that cannot be read. */
int extension_open(struct extension *extension, const char *const *paths, size_t n_paths,
                   const struct job *job, const struct receipt *receipt, struct error *err);

/* Gives SAMPLE the longest output that the streams hold for it, if any. Samples must ascend. */
int extension_apply(struct extension *extension, struct sample *sample, struct error *err);

void extension_close(struct extension *extension);

#endif
