/* Small plans whose blocks are at the bound of kernels/block.h: sums come near 2^24, and small odd
 * terms are then added to them. A matrix unit that keeps too few bits for `block` loses those,
 * which the sums of an ordinary model would show only now and then. */
#ifndef ALIGN_RUNTIME_BOUND_PROBE_H
#define ALIGN_RUNTIME_BOUND_PROBE_H

#include "plan/plan.h"

enum bound_unit {
    BOUND_PRODUCT,   /* in bf16 */
    BOUND_ATTENTION, /* in f16 */
    N_BOUND_UNITS
};

struct bound_probe {
    struct plan plan;
    float *table; /* which the plan borrows */
};

void bound_probe_open(struct bound_probe *probe, enum bound_unit unit);
void bound_probe_close(struct bound_probe *probe);

#endif
