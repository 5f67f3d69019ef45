/* A plan on the card: its weights, its buffers, its pages, and the launches of each operation. */
#ifndef ALIGN_CUDA_PROGRAM_H
#define ALIGN_CUDA_PROGRAM_H

#include "cuda/attention.h"
#include "cuda/product_choice.h"

/* The shape of an OP_ROUTE's result. */
struct routing {
    int n_experts, n_slots;
};

/* What is decided for an operation at load. */
struct program_op {
    struct routing routing; /* of the last OP_ROUTE so far */
    bool is_grouped;        /* it writes rows in the order of that one's experts */
    bool feeds_product;     /* it writes the next operation's operand, and not its own `out` */

    /* Of a product. On tensor cores, and for experts that read tokens, `in` is first copied to the
     * operand, unless the operation before has left it there. */
    bool has_operand, fills_operand, spreads;
    int operand;                          /* which of the two */
    bool may_fuse;                        /* the next operation can be its epilogue */
    const struct product_choice *choices; /* NULL where the count of rows alone picks the kernel */
    bool owns_choices;
};

/* Every pointer to numbers is a device address. */
struct program {
    struct gpu *gpu;
    const struct blas *blas;
    const struct plan *plan;
    struct backend_options options;
    struct backend_limits limits;

    struct gpu_matrix *matrices, *buffers;
    struct gpu_packing *packings; /* of each matrix */
    const float **vectors;
    struct program_op *ops;

    void *operands[2]; /* in turn, since an epilogue writes one while its product reads the other */
    int32_t *arrivals; /* as struct epilogue */
    int32_t *places, *n_grouped; /* as struct group_args */
    struct expert_tile *expert_tiles;
    float *pick_scratch;
    struct step_result *picked;
    struct step_token *tops;
    size_t work_bytes;
    int n_choices, n_fallbacks; /* over the shapes of weights and their buckets */

    struct attention attention;
    float *states; /* [slot][layer][the convolution's inputs, then the recurrence's state] */

    struct gpu_overlay *overlays; /* a list, on the host */
    const struct batch *batch;    /* while its step is launched */
};

/* The caller has set the first five fields and zeroed the rest. */
int program_load(struct program *program, struct error *err);

/* Frees the host's memory; the card's goes with the GPU. */
void program_release(struct program *program);

/* Whether the operation works on picks, and not on tokens. */
static inline bool program_is_per_pick(const struct program *program, const struct op *op)
{
    return program->plan->buffers[op->out == PLAN_NONE ? op->in : op->out].per_pick;
}

/* The most tokens or picks that it can meet. */
static inline int program_max_rows(const struct program *program, const struct op *op)
{
    return program_is_per_pick(program, op) ? program->limits.max_picks : program->limits.max_rows;
}

static inline bool program_norms_whole_rows(const struct program *program, const struct op *op)
{
    return program->plan->vectors[op->norm.weight].n == program->plan->buffers[op->in].width;
}

#endif
