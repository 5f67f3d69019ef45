/* Which tokens a completion may have next: those that fit its constraint, once the thinking is
 * over, and the one that ends the thinking, once its budget is spent.
 *
 * A state follows from the request and the tokens so far alone, so the engine can look ahead
 * through a draft, and no batch can change it. */
#ifndef ALIGN_JOB_GUIDE_H
#define ALIGN_JOB_GUIDE_H

#include "chat/thinking.h"
#include "job/check.h"

enum guide_verdict {
    GUIDE_GOES_ON,
    GUIDE_COMPLETE, /* the text fits the constraint, and nothing can be added */
    GUIDE_STUCK,    /* it does not fit yet, and the vocabulary has no token that would */
};

/* For the engine; its functions are NULL if CHECKED leaves every token free. */
struct engine_guide guide_of(const struct checked_request *checked);

/* THINKING is the state after the prompt. */
uint64_t guide_start(const struct checked_request *checked, struct thinking thinking);
uint64_t guide_advance(const struct checked_request *checked, uint64_t state, int32_t id);
enum guide_verdict guide_judge(const struct checked_request *checked, uint64_t state);

#endif
