/* Brings a plan's weights onto the card, piece by piece through pinned memory. */
#ifndef ALIGN_CUDA_UPLOAD_H
#define ALIGN_CUDA_UPLOAD_H

#include "cuda/gpu.h"
#include "plan/plan.h"

/* Fills MATRICES, one for each matrix, converting on the card to each one's format. Up to N_THREADS
 * read at once. */
int upload_matrices(const struct gpu_matrix *matrices, const struct gpu_packing *packings,
                    struct gpu *gpu, const struct plan *plan, int n_threads, struct error *err);

/* Sets OUT[i] to a copy of vector i, padded with zeros to PITCH_STEP. */
int upload_vectors(const float **out, struct gpu *gpu, const struct plan *plan, struct error *err);

#endif
