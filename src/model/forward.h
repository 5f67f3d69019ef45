/* The one forward pass. It runs once, at load, and writes down a plan. */
#ifndef ALIGN_MODEL_FORWARD_H
#define ALIGN_MODEL_FORWARD_H

#include "model/shape.h"

#define FORWARD_HEAD "lm_head"
#define FORWARD_HEAD_TENSOR FORWARD_HEAD ".weight"

/* A tensor that the forward pass needs. */
struct tensor_spec {
    char name[128]; /* without the family's prefix, which the head never has */
    int n_dims, dims[3];
    float mean, spread; /* that suit random values in its place */
};

static inline size_t tensor_spec_count(const struct tensor_spec *spec)
{
    size_t count = 1;

    for (int i = 0; i < spec->n_dims; i++)
        count *= (size_t)spec->dims[i];
    return count;
}

/* Sets the place and the dtype in OUT, or fails if there is no such tensor of that shape. */
typedef int tensor_finder(struct matrix_part *out, void *source, const struct tensor_spec *spec,
                          struct error *err);

/* Fills the zeroed plan OUT, which needs releasing either way. Asks once for each tensor, and
 * reads only the vectors. */
int forward_build(struct plan *out, const struct model_shape *shape, tensor_finder *find,
                  void *source, struct error *err);

/* Makes PLAN suit sequences of up to MAX_SEQ_LEN tokens, and not of the whole context. Only the
 * frequencies of longrope depend on that. */
void forward_fit_length(struct plan *plan, const struct model_shape *shape, int max_seq_len);

#endif
