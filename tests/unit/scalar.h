/* The plainest reading of src/plan/plan.h and kernels/sample.h, to hold backends against: one whole
 * sequence at once, with no vectors, pages, state slots or threads. */
#ifndef ALIGN_TESTS_UNIT_SCALAR_H
#define ALIGN_TESTS_UNIT_SCALAR_H

#include "plan/backend.h"

/* The logits after each of N tokens, [N][plan_n_logits], for the caller to free. Of the options
 * only numerics, kv_dtype and int8 count. The plan's matrices must lie in memory. */
float *scalar_logits(const struct plan *plan, const struct backend_options *options,
                     const int32_t *tokens, int n);

/* Sorts the whole row. The result's top list goes to TOP. */
struct pick_result scalar_pick(struct top_logprob *top, const float *logits, int n_vocab,
                               const struct pick *pick, const struct adjustment *adjustments);

#endif
