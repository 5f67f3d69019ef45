/* A plan's matrices, packed once into strips, and its vectors. */
#ifndef ALIGN_CPU_WEIGHTS_H
#define ALIGN_CPU_WEIGHTS_H

#include "cpu/pool.h"
#include "cpu/region.h"
#include "cpu/strips.h"
#include "plan/plan.h"

struct weights {
    const struct cpu_kernels *kernels;
    struct region region;
    struct packed *matrices; /* as in the plan */
    float **vectors;         /* likewise, and then a strip of zeros */
    int n_matrices, n_vectors;
};

/* Reads on all of the pool's threads. A matrix that the options do not round keeps its own
 * dtype, or its codes. USES has an entry for each matrix. */
int weights_load(struct weights *out, const struct plan *plan, const struct cpu_kernels *kernels,
                 const struct backend_options *options, const struct matrix_use *uses,
                 struct pool *pool, struct error *err);

/* Accepts zeroed weights, and those that failed to load. */
void weights_release(struct weights *weights);

/* NULL for PLAN_NONE. */
static inline const float *weights_vector(const struct weights *weights, int index)
{
    return index == PLAN_NONE ? NULL : weights->vectors[index];
}

#endif
