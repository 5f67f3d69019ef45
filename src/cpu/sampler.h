/* Picks a token from one row of logits, as kernels/sample.h defines it, without sorting them. */
#ifndef ALIGN_CPU_SAMPLER_H
#define ALIGN_CPU_SAMPLER_H

#include "base/alloc.h"
#include "kernels/cpu/kernels.h"
#include "plan/batch.h"

struct sampler {
    const struct logit_kernels *kernels;
    int n_vocab;
    void *scratch; /* of sampler_scratch_bytes */
};

/* The scratch is padded rows of four bytes an id: one for z, and two for masses, keys or a heap. */
enum {
    SAMPLER_ROWS = 3
};

size_t sampler_scratch_bytes(int n_vocab);

static inline void *sampler_row(const struct sampler *sampler, int row)
{
    return (float *)sampler->scratch + row * size_round_up(sampler->n_vocab, LINE_FLOATS);
}

/* LOGITS is a padded row, and ADJUSTMENTS the batch's list. The result's top list goes to TOP.
 * MU stands for the pick's own, which it may take from the one before. */
struct pick_result sampler_pick(struct top_logprob *top, const struct sampler *sampler,
                                const float *logits, const struct pick *pick,
                                const struct adjustment *adjustments, float mu);

#endif
