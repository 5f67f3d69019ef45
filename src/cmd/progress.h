/* How far a run has come, on stderr: a bar on a terminal, a line now and then in a log. */
#ifndef ALIGN_CMD_PROGRESS_H
#define ALIGN_CMD_PROGRESS_H

#include "engine/engine.h"

struct progress {
    /* For the caller to count. */
    uint64_t n_records; /* that are finished */
    uint64_t n_skipped; /* those of them that took no work: reused or bad */

    uint64_t n_expected;
    double start, next;
    bool bar, on_screen;
};

/* WITH_BAR is false when something else is being written to the terminal. */
void progress_start(struct progress *progress, bool with_bar);

/* N_EXPECTED records there will be; 0 if there is no telling. */
void progress_update(struct progress *progress, uint64_t n_expected,
                     const struct engine_stats *stats);

/* Takes the bar away, before a message and at the end. */
void progress_clear(struct progress *progress);

#endif
