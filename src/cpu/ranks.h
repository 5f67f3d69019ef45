/* The best of a row of logits, and thresholds in it, without sorting it. A floor is the largest
 * value that is not kept. */
#ifndef ALIGN_CPU_RANKS_H
#define ALIGN_CPU_RANKS_H

#include "cpu/sampler.h"

/* The K best of X, in order, each with its logit for a log-probability. */
void ranks_list_best(struct top_logprob *top, const struct sampler *sampler, const float *x, int k);

/* Of what top-k keeps. Uses the sampler's second and third rows. */
float ranks_floor_of_count(const struct sampler *sampler, const float *z, int k);

/* Leaves the masses of Z in the sampler's second row, and returns the limit that is SHARE of those
 * above FLOOR. */
uint64_t ranks_weigh(const struct sampler *sampler, const float *z, float floor, float share);

/* Whether the masses that were weighed sum to less than LIMIT over the ids with KEYS above KEY. */
bool ranks_is_within(const struct sampler *sampler, const float *keys, float key, uint64_t limit);

/* Of the KEYS above FLOOR for which that holds. No key is above 0. */
float ranks_floor_of_mass(const struct sampler *sampler, const float *keys, float floor,
                          uint64_t limit);

#endif
