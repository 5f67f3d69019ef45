/* Says, once for each kind, that a run is probably not what was meant, and what to do about it. */
#ifndef ALIGN_JOB_ADVICE_H
#define ALIGN_JOB_ADVICE_H

#include "job/check.h"

/* Start one with its callback, and the rest zeroed. */
struct advice {
    void (*warn)(void *context, const char *message);
    void *context;

    bool said_stray_key, said_greedy, said_turn_end;
    uint64_t n_requests, n_truncated;
    bool could_stop; /* some request did not ask to run to its limit */
};

void advice_on_request(struct advice *advice, const struct checked_request *checked);
void advice_on_summary(const struct advice *advice, const struct summary *summary);

#endif
