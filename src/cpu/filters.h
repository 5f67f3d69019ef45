/* Steps 3 to 9 of kernels/sample.h on a whole row. */
#ifndef ALIGN_CPU_FILTERS_H
#define ALIGN_CPU_FILTERS_H

#include "cpu/sampler.h"

/* Puts -INFINITY for each z that is not kept, and leaves the largest at 0. Z is the sampler's first
 * row. MU is mirostat's state. */
void filters_apply(float *z, const struct sampler *sampler, const struct sampling *sampling,
                   float mu);

#endif
