#include "model/synthetic_forms.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

/* Of an adapter's update, beside its base's 1. */
#define UPDATE_SPREAD 0.5F

enum {
    IMITATED_RANK = 16
};

static void fill(void *out, size_t n, enum dtype dtype, float mean, float spread, int seed)
{
    struct tensor_spec spec = {.n_dims = 1, .dims = {(int)n}, .mean = mean, .spread = spread};

    synthetic_fill(out, &spec, dtype, (uint64_t)seed);
}

static void *draw(struct synthetic *model, size_t n, enum dtype dtype, float mean, float spread,
                  int seed)
{
    void *values = arena_array(&model->weights, n, dtype_bytes(dtype));

    fill(values, n, dtype, mean, spread, seed);
    return values;
}

/* The last bits of random floats. */
static uint8_t *draw_bytes(struct synthetic *model, size_t n, int seed)
{
    uint32_t *words = draw(model, n, DTYPE_F32, 0, 1, seed);
    uint8_t *bytes = (uint8_t *)words;

    for (size_t i = 0; i < n; i++)
        bytes[i] = (uint8_t)(words[i] >> 4);
    return bytes;
}

static struct matrix_part packed_part(struct synthetic *model, const struct matrix *matrix,
                                      struct packed_form form, int seed)
{
    static const float code_spreads[N_CODES] = {
        [CODE_E4M3] = 100, [CODE_E2M1] = 2.9F, [CODE_U8] = 74, [CODE_U4] = 4.7F};
    size_t n_bytes = matrix->n_out * code_bytes(form.code, matrix->n_in);
    size_t n_blocks = matrix->n_out * size_ceil_div(matrix->n_in, form.block);
    float scale = 1 / (code_spreads[form.code] * sqrtf((float)matrix->n_in));
    uint8_t *codes = draw_bytes(model, n_bytes, seed);
    uint8_t *zeros = draw_bytes(model, n_blocks, -seed);
    struct packing packing = {
        .code = form.code,
        .block_out = 1,
        .block_in = form.block,
        .has_zeros = form.has_zeros,
        .scale_dtype = form.scale_dtype,
        .scales.data = draw(model, n_blocks, form.scale_dtype, scale, scale / 5, seed),
        .zeros.data = zeros,
    };

    for (size_t i = 0; i < n_bytes && form.code == CODE_E4M3; i++)
        codes[i] -= (codes[i] & 0x7f) == 0x7f; /* NaN */
    for (size_t i = 0; i < n_blocks; i++)
        zeros[i] = (uint8_t)(zeros[i] % 4 - 2);
    return (struct matrix_part){.data = codes,
                                .path = "a synthetic model",
                                .dtype = DTYPE_F32,
                                .n_out = matrix->n_out,
                                .packing = packing};
}

static bool is_large_product(const struct plan *plan, const struct op *op)
{
    return (op->kind == OP_MATMUL || op->kind == OP_EXPERTS) &&
           !plan->matrices[op->matmul.matrix].precise;
}

void synthetic_pack(struct synthetic *model, struct packed_form form)
{
    struct plan *plan = &model->plan;

    for (const struct op *op = plan->ops; op < plan->ops + plan->n_ops; op++) {
        if (!is_large_product(plan, op) || op->matmul.matrix == plan->ops[0].embed.table)
            continue;

        struct matrix *matrix = &plan->matrices[op->matmul.matrix];
        bool is_head = matrix->is_head;

        matrix->parts[0] = packed_part(model, matrix, form, 1 + op->matmul.matrix);
        *matrix = matrix_of(matrix->n_in, matrix->parts, 1);
        matrix->is_head = is_head;
    }
}

/* Adds a product from IN to OUT that is otherwise like BASE. */
static void add_factor(struct synthetic *model, struct op base, int in, int out, bool is_update)
{
    struct plan *plan = &model->plan;
    int n_in = plan->buffers[in].width;
    int n_out = plan->buffers[out].width * (base.kind == OP_EXPERTS ? base.matmul.n_experts : 1);
    float spread = (is_update ? UPDATE_SPREAD : 1) / sqrtf((float)n_in);
    struct matrix_part part = {
        .data = draw(model, (size_t)n_out * n_in, DTYPE_F32, 0, spread, plan->n_matrices),
        .path = "a synthetic adapter",
        .dtype = DTYPE_F32,
        .n_out = n_out,
    };
    struct op op = {base.kind, in, out, .matmul = base.matmul};

    op.matmul.matrix = plan_add_matrix(plan, n_in, &part, 1);
    op.matmul.bias = PLAN_NONE;
    op.matmul.accumulate = op.matmul.is_update = is_update;
    plan->matrices[op.matmul.matrix].precise = true;
    plan_add_op(plan, op);
}

static void add_gains(struct plan *plan, int buffer, int bias)
{
    int width = plan->buffers[buffer].width;
    float *gains = xcalloc(width, sizeof *gains);

    fill(gains, width, DTYPE_F32, 1, 0.2F, plan->n_vectors);

    struct op_mix put = {MIX_PUT, .gain = plan_take_vector(plan, gains, width), .bias = bias};

    plan_add_op(plan, (struct op){OP_MIX, buffer, buffer, .mix = put});
}

static void add_adapted(struct synthetic *model, struct op base, int rank, bool dora)
{
    struct plan *plan = &model->plan;
    int thin = plan_add_buffer(plan, rank, plan->buffers[base.out].per_pick);
    int bias = base.matmul.bias;

    dora = dora && base.kind == OP_MATMUL && !base.matmul.accumulate;
    if (dora)
        base.matmul.bias = PLAN_NONE;
    plan->buffers[thin].n_slots = plan->buffers[base.out].n_slots;
    add_factor(model, base, base.in, thin, false);
    plan_add_op(plan, base);
    add_factor(model, base, thin, base.out, true);
    if (dora)
        add_gains(plan, base.out, bias);
}

void synthetic_adapt(struct synthetic *model, int rank, bool dora)
{
    struct plan *plan = &model->plan;
    struct op *ops = plan->ops;
    int n_ops = plan->n_ops;

    plan->ops = NULL;
    plan->n_ops = 0;
    for (const struct op *op = ops; op < ops + n_ops; op++) {
        if (is_large_product(plan, op))
            add_adapted(model, *op, rank, dora);
        else
            plan_add_op(plan, *op);
    }
    free(ops);
}

void synthetic_imitate(struct synthetic *model, const struct plan *real)
{
    const struct matrix *packed = NULL;
    bool has_updates = false;
    bool has_gains = false;

    for (int i = 0; i < real->n_matrices && !packed; i++)
        if (real->matrices[i].code != CODE_NONE)
            packed = &real->matrices[i];
    for (const struct op *op = real->ops; op < real->ops + real->n_ops; op++) {
        has_updates |= (op->kind == OP_MATMUL || op->kind == OP_EXPERTS) && op->matmul.is_update;
        has_gains |= op->kind == OP_MIX && op->mix.kind == MIX_PUT;
    }
    if (packed)
        synthetic_pack(model, (struct packed_form){packed->code, packed->block, packed->has_zeros,
                                                   packed->scale_dtype});
    if (has_updates || has_gains)
        synthetic_adapt(model, IMITATED_RANK, has_gains);
}

void synthetic_open_experts(struct model_shape *shape)
{
    shape->experts.n_chosen = shape->experts.n;
    shape->experts.n_open_groups = shape->experts.n_groups;
}
