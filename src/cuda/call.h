/* One operation of one step, as the functions that launch its kernels see it. Private to them. */
#ifndef ALIGN_CUDA_CALL_H
#define ALIGN_CUDA_CALL_H

#include "cuda/program.h"

struct call {
    const struct program *program;
    const struct step_view *step;
    int index;
    const struct op *op;
    const struct program_op *decided;
    struct gpu_matrix in, out;

    /* A count on the card, and the bound on it. Tokens are picks in an operation on those. Rows
     * are tokens, unless they are grouped by expert. */
    const int32_t *n_tokens, *n_rows;
    int token_bound, bound;
    struct error *err;
};

static inline const float *call_vector(const struct call *call, int index)
{
    return index == PLAN_NONE ? NULL : call->program->vectors[index];
}

static inline int call_run(const struct call *call, enum kernel kernel, struct launch launch,
                           void *args)
{
    return gpu_launch(call->program->gpu, kernel, launch, args, call->err);
}

/* A function that launches an operation returns -1, or 0, or 1 if it has run the next one too. */

/* In launch.c. */
struct call call_of(const struct program *program, const struct step_view *step, int index,
                    struct error *err);
struct norm_args call_norm_args(const struct call *call);
struct activate_args call_activate_args(const struct call *call);

/* In launch_epilogue.c. Runs a product on a kernel of ours, with the next operation if it can. */
int launch_with_epilogue(const struct call *call, enum kernel kernel, struct launch launch,
                         struct product_args args);

/* In launch_attention.c. */
struct store_args call_store_args(const struct call *call);
int launch_store(const struct call *call);
int launch_attend(const struct call *call);

/* In launch_product.c. */
int launch_product(const struct call *call);
int launch_by_size(const struct call *call, struct product_args args);
int launch_route(const struct call *call);
int launch_combine(const struct call *call);

#endif
