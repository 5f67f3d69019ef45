/* Measures what the card can do at best. */
#ifndef ALIGN_CUDA_CEILINGS_H
#define ALIGN_CUDA_CEILINGS_H

#include "cuda/blas.h"
#include "plan/backend.h"

/* The arithmetic is f32 on CUDA cores under `exact`, a large cuBLASLt product under `tensor`, and
 * mma.sync on registers under `block`. */
int ceilings_measure(struct backend_ceilings *out, const struct blas *blas, enum numerics numerics,
                     struct error *err);

#endif
