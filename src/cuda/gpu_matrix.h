/* The host's side of struct gpu_matrix, and the sizes to which counts of rows are rounded up. */
#ifndef ALIGN_CUDA_GPU_MATRIX_H
#define ALIGN_CUDA_GPU_MATRIX_H

#include "cuda/gpu.h"
#include "plan/matrix.h"

enum format format_of(enum dtype dtype);

/* A matrix of at least N_ROWS rows that has no memory yet. */
struct gpu_matrix gpu_matrix_shape(enum format format, int width, int n_rows);

/* With the scales, which follow the values in one block. */
size_t gpu_matrix_bytes(const struct gpu_matrix *matrix);

/* Lays the matrix over BLOCK. */
void gpu_matrix_place(struct gpu_matrix *matrix, void *block);

/* Places it on new memory, filled with zeros; gpu_free takes its values. */
int gpu_matrix_alloc(struct gpu_matrix *matrix, struct gpu *gpu, const char *what,
                     struct error *err);

/* The address of a row's values. */
void *gpu_matrix_row_address(const struct gpu_matrix *matrix, int row);

/* Fills the first N_ROWS rows as struct noise_args says. */
int gpu_matrix_fill_noise(const struct gpu_matrix *matrix, const struct gpu *gpu, int n_rows,
                          int period, float mirror, struct error *err);

/* The least bucket that holds N; 0 for 0. Buckets are few, so that each can have its own choice of
 * algorithms and its own recording, and lie close, so that little of one is padding. */
int bucket_of(int n);

#endif
