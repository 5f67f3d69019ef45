/* The host's side of struct gpu_packing: quantized weights that stay packed on the card. */
#ifndef ALIGN_CUDA_PACKING_H
#define ALIGN_CUDA_PACKING_H

#include "cuda/gpu.h"
#include "plan/matrix.h"

/* For a matrix that has a code. It has no memory yet. */
struct gpu_packing packing_of(const struct matrix *matrix);

/* Of the codes, the scales and the zero points of WEIGHTS, which share one block. */
size_t packing_bytes(const struct gpu_matrix *weights, const struct matrix *matrix);

/* Lays the scales and the zero points behind the codes, which have been placed. */
void packing_place(struct gpu_packing *packing, const struct gpu_matrix *weights,
                   const struct matrix *matrix);

#endif
