/* Where the forward pass gets its tensors: a checkpoint, or something that makes them up. */
#ifndef ALIGN_MODEL_SOURCE_H
#define ALIGN_MODEL_SOURCE_H

#include "plan/matrix.h"

/* The modules that are outside the family's prefix. */
#define FORWARD_HEAD "lm_head"
#define FORWARD_HEAD_TENSOR FORWARD_HEAD ".weight"
#define FORWARD_SCORE "score"
#define FORWARD_MTP "mtp.fc" /* the first product of an MTP head */

enum {
    TENSOR_NAME_SIZE = 128
};

/* A tensor that the forward pass needs. */
struct tensor_spec {
    char name[TENSOR_NAME_SIZE]; /* without the family's prefix */
    int n_dims, dims[3];
    bool transposed;    /* its last two dimensions are inputs and then outputs */
    float mean, spread; /* that suit random values in its place */
};

static inline size_t tensor_spec_count(const struct tensor_spec *spec)
{
    size_t count = 1;

    for (int i = 0; i < spec->n_dims; i++)
        count *= (size_t)spec->dims[i];
    return count;
}

/* Sets the location, the dtype and any packing in OUT, or fails if there is no such tensor of that
 * shape. A quantized tensor lies output by output, whatever SPEC says. */
typedef int tensor_finder(struct matrix_part *out, void *state, const struct tensor_spec *spec,
                          struct error *err);

struct tensor_source {
    tensor_finder *find;
    void *state;

    /* For tensors that are saved in several ways. NULL if the source has whichever is asked for. */
    bool (*has)(void *state, const char *name);

    struct adapter *adapter; /* NULL for none */
};

#endif
