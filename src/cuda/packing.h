/* The host's side of struct gpu_packing: quantized weights that stay packed on the card. */
#ifndef ALIGN_CUDA_PACKING_H
#define ALIGN_CUDA_PACKING_H

#include "cuda/gpu.h"
#include "plan/matrix.h"

/* For a matrix that has a code. It has no memory yet. */
struct gpu_packing packing_of(const struct matrix *matrix, bool has_steps);

/* Of the codes, the scales, the steps and the zero points of WEIGHTS, which share one block. */
size_t packing_bytes(const struct gpu_packing *packing, const struct gpu_matrix *weights,
                     const struct matrix *matrix);

/* Lays the rest behind the codes, which have been placed. */
void packing_place(struct gpu_packing *packing, const struct gpu_matrix *weights,
                   const struct matrix *matrix);

/* Works out the steps, if there are any, once the rest is on the card. */
int packing_find_steps(const struct gpu_packing *packing, const struct gpu_matrix *weights,
                       const struct gpu *gpu, struct error *err);

#endif
