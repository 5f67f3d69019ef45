/* A plan on the card: its weights, its buffers, its pages, and the launches of each operation. */
#ifndef ALIGN_CUDA_PROGRAM_H
#define ALIGN_CUDA_PROGRAM_H

#include "cuda/product_choice.h"
#include "cuda/step.h"
#include "plan/backend.h"

/* What is decided for an operation at load. */
struct program_op {
    const struct product_choice *choices; /* of a product on tensor cores */
    bool owns_choices;
    bool feeds_product; /* writes the next operation's operand, and not its own `out` */
};

/* Every pointer to numbers is a device address. */
struct program {
    struct gpu *gpu;
    const struct blas *blas;
    const struct plan *plan;
    struct backend_options options;
    struct backend_limits limits;

    struct gpu_matrix *matrices, *buffers;
    const float **vectors;
    struct program_op *ops;
    struct tiling tiling;

    void *operand; /* the rows of the next product on tensor cores, as bf16 or int8 */
    struct rotation *rotations;
    float *partials; /* of attention */
    struct softmax *softmaxes;
    float *pick_scratch;
    struct step_token *picked, *tops;
    size_t work_bytes;

    struct cache cache; /* of layer 0 */
    size_t layer_bytes; /* from there to the next layer's */
    float *states;      /* [slot][layer][the convolution's inputs, then the recurrence's state] */
};

/* The caller has set the first five fields and zeroed the rest. */
int program_load(struct program *program, struct error *err);
int program_reserve(struct program *program, int n_pages, int n_states, struct error *err);

/* Frees the host's memory; the card's goes with the GPU. */
void program_release(struct program *program);

size_t program_page_bytes(const struct program *program);

/* Whether products run on tensor cores, and so read an operand. */
static inline bool program_has_operands(const struct program *program)
{
    return program->options.int8 || program->options.numerics == NUMERICS_TENSOR;
}

/* BUFFER's rows as a product on tensor cores reads them. */
struct gpu_matrix program_operand(const struct program *program, int buffer);

/* The arguments of exact attention that all layers and steps share. */
struct attend_args program_attend_args(const struct program *program);

#endif
