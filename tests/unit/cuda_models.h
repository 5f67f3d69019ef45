/* The models of tests/unit/cuda.c, and what it checks of each. These fail the running test. */
#ifndef ALIGN_TESTS_UNIT_CUDA_MODELS_H
#define ALIGN_TESTS_UNIT_CUDA_MODELS_H

#include "model/synthetic_forms.h"
#include "plan/backend.h"

struct model_shape preset(const char *name, int n_layers);

/* A model whose attention is all that counts. */
struct model_shape heads(int n_heads, int n_kv_heads, int head_dim, int window);

/* One layer of gpt-oss's experts, of a width that is no multiple of anything. */
struct model_shape experts(int n, int n_chosen);

/* Its full layers have twice the group of its windowed ones, and the last two borrow keys. */
struct model_shape gemma4_heads(int windowed_dim, int full_dim);

/* The GPU must give sequences of those LENGTHS the same bits under several schedules. Under `exact`
 * they must be the CPU's. Under `tensor` they must be near those, unless experts are chosen. */
void check_model(struct backend_options options, struct model_shape shape, enum dtype dtype,
                 int n_sequences, const int *lengths);

/* Likewise. FORM is NULL for plain weights, and RANK 0 for no adapter. An odd rank is DoRA's. */
void check_forms(struct backend_options options, struct model_shape shape,
                 const struct packed_form *form, int rank, int n_sequences, const int *lengths);

/* Likewise, for a MODEL that it frees. */
void check_synthetic(const struct backend_options *options, struct synthetic *model,
                     int n_sequences, const int *lengths);

#endif
