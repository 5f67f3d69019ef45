#include "cuda/program.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/number.h"
#include "cuda/dataflow.h"
#include "cuda/gpu_matrix.h"
#include "cuda/packing.h"
#include "cuda/upload.h"

enum {
    MAX_TIMED_MATRICES = 9
};

static int check_shape(const struct plan *plan, struct error *err)
{
    const struct plan_recurrence *shape = &plan->recurrence;

    if (shape->n_layers > 0 && (shape->n_taps > MAX_TAPS || shape->key_dim > MAX_KEY_DIM ||
                                shape->value_dim > MAX_VALUE_DIM))
        return error_set(err, STATUS_UNAVAILABLE,
                         "on a GPU, recurrent layers have at most %d taps, keys of %d and values "
                         "of %d; use --device cpu",
                         MAX_TAPS, MAX_KEY_DIM, MAX_VALUE_DIM);
    return 0;
}

static int check_heads(const struct attention *attention, struct error *err)
{
    for (int i = 0; i < attention->n_caches; i++)
        if (attention->caches[i].has_steps && attention->caches[i].head_dim > BLOCK_MAX_HEAD)
            return error_set(err, STATUS_UNAVAILABLE,
                             "block numerics take heads of at most %d values; use --kv-dtype f32",
                             BLOCK_MAX_HEAD);
    return 0;
}

static enum format weight_format(const struct program *program, const struct matrix *matrix)
{
    if (program->options.int8 && !matrix->precise)
        return FORMAT_INT8;
    if (matrix->code != CODE_NONE)
        return FORMAT_PACKED;
    if (backend_rounds_matrix(&program->options, matrix))
        return FORMAT_BLOCK;
    return program->options.numerics == NUMERICS_TENSOR ? FORMAT_BF16 : format_of(matrix->dtype);
}

static void lay_out_matrices(struct program *program)
{
    const struct plan *plan = program->plan;

    program->matrices = xcalloc(plan->n_matrices, sizeof *program->matrices);
    program->packings = xcalloc(plan->n_matrices, sizeof *program->packings);
    for (int i = 0; i < plan->n_matrices; i++) {
        const struct matrix *matrix = &plan->matrices[i];

        program->matrices[i] =
            gpu_matrix_shape(weight_format(program, matrix), matrix->n_in, matrix->n_out);
        if (program->matrices[i].format == FORMAT_PACKED)
            program->packings[i] =
                packing_of(matrix, backend_rounds_matrix(&program->options, matrix));
    }
}

static void lay_out_buffers(struct program *program)
{
    const struct plan *plan = program->plan;

    program->buffers = xcalloc(plan->n_buffers, sizeof *program->buffers);
    for (int i = 0; i < plan->n_ops; i++) {
        int out = plan->ops[i].out;
        int height = dataflow_height(program, i);

        if (out != PLAN_NONE && height > program->buffers[out].height)
            program->buffers[out] = gpu_matrix_shape(FORMAT_F32, plan->buffers[out].width, height);
    }
}

static size_t weight_bytes(const struct program *program, int index)
{
    const struct gpu_matrix *weights = &program->matrices[index];

    if (weights->format == FORMAT_PACKED)
        return packing_bytes(&program->packings[index], weights, &program->plan->matrices[index]);
    return gpu_matrix_bytes(weights);
}

static int alloc_matrices(struct program *program, struct error *err)
{
    const struct plan *plan = program->plan;
    bool int8_helps = !program->options.int8 && plan_weight_bytes(plan, WEIGHTS_INT8) <
                                                    plan_weight_bytes(plan, WEIGHTS_STORED);
    size_t needed = 0;
    size_t left;

    for (int i = 0; i < plan->n_matrices; i++)
        needed += weight_bytes(program, i);
    if (gpu_free_bytes(&left, err) < 0)
        return -1;
    if (needed > left)
        return error_set(err, STATUS_TRY_LATER,
                         "%s of GPU memory is needed for the weights, and %s is free; %s",
                         number_format_size(needed).text, number_format_size(left).text,
                         int8_helps ? "try --quantize int8" : "use a larger card");
    for (int i = 0; i < plan->n_matrices; i++) {
        void *block = gpu_alloc_zeros(program->gpu, weight_bytes(program, i), "the weights", err);

        if (!block)
            return -1;
        gpu_matrix_place(&program->matrices[i], block);
        if (program->matrices[i].format == FORMAT_PACKED)
            packing_place(&program->packings[i], &program->matrices[i], &plan->matrices[i]);
    }
    return 0;
}

/* cuBLASLt takes neither experts nor packed weights, and precise matrices are too small to time. */
static bool has_choices(const struct program *program, int index)
{
    const struct op *op = &program->plan->ops[index];

    return op->kind == OP_MATMUL && program->ops[index].has_operand &&
           program->matrices[op->matmul.matrix].format != FORMAT_PACKED &&
           !program->plan->matrices[op->matmul.matrix].precise;
}

static bool are_alike(const struct program *program, int first, int second)
{
    if (!has_choices(program, second))
        return false;

    const struct op *a = &program->plan->ops[first];
    const struct op *b = &program->plan->ops[second];
    const struct gpu_matrix *of_a = &program->matrices[a->matmul.matrix];
    const struct gpu_matrix *of_b = &program->matrices[b->matmul.matrix];

    return of_a->height == of_b->height && of_a->width == of_b->width &&
           a->matmul.accumulate == b->matmul.accumulate &&
           program_max_rows(program, a) == program_max_rows(program, b);
}

/* For the product at FIRST, and all later ones like it. */
static int choose_alike(struct program *program, int first, struct error *err)
{
    const struct op *ops = program->plan->ops;
    struct gpu_matrix weights[MAX_TIMED_MATRICES];
    struct product_request request = {weights, 0, ops[first].matmul.accumulate,
                                      program_max_rows(program, &ops[first])};
    struct product_choice *choices;

    for (int i = first; i < program->plan->n_ops && request.n_weights < MAX_TIMED_MATRICES; i++)
        if (are_alike(program, first, i))
            weights[request.n_weights++] = program->matrices[ops[i].matmul.matrix];
    if (product_choices_new(&choices, program->blas, &request, err) < 0)
        return -1;
    product_choices_count(&program->n_choices, &program->n_fallbacks, choices, request.max_rows);
    program->ops[first].owns_choices = true;
    for (int i = first; i < program->plan->n_ops; i++)
        if (are_alike(program, first, i))
            program->ops[i].choices = choices;
    return 0;
}

static int choose_products(struct program *program, struct error *err)
{
    for (int i = 0; i < program->plan->n_ops; i++)
        if (has_choices(program, i) && !program->ops[i].choices &&
            choose_alike(program, i, err) < 0)
            return -1;
    return 0;
}

static void *alloc_work(struct program *program, size_t count, size_t size, struct error *err)
{
    program->work_bytes += count * size;
    return gpu_alloc_zeros(program->gpu, count * size, "activations", err);
}

static int alloc_buffers(struct program *program, struct error *err)
{
    size_t operand_bytes = 0;

    for (int i = 0; i < program->plan->n_buffers; i++) {
        struct gpu_matrix *buffer = &program->buffers[i];

        if (!(buffer->values = alloc_work(program, gpu_matrix_bytes(buffer), 1, err)))
            return -1;
    }
    for (int i = 0; i < program->plan->n_ops; i++) {
        if (program->ops[i].has_operand) {
            struct gpu_matrix operand = dataflow_operand(program, i);

            operand_bytes = size_max(operand_bytes, gpu_matrix_bytes(&operand));
        }
    }
    for (size_t i = 0; i < ARRAY_SIZE(program->operands); i++)
        if (!(program->operands[i] = alloc_work(program, operand_bytes, 1, err)))
            return -1;
    program->arrivals =
        alloc_work(program, dataflow_max_arrivals(program), sizeof *program->arrivals, err);
    return program->arrivals ? 0 : -1;
}

/* A tile has at least EXPERT_ROW_STEP rows, so there are no more tiles than runs of those. */
static int alloc_grouping(struct program *p, struct error *err)
{
    size_t n_rows = 0;

    for (int i = 0; i < p->plan->n_ops; i++)
        if (p->ops[i].is_grouped)
            n_rows = size_max(n_rows, dataflow_height(p, i));
    if (n_rows > 0 && (!(p->places = alloc_work(p, n_rows, sizeof *p->places, err)) ||
                       !(p->n_grouped = alloc_work(p, 1, sizeof *p->n_grouped, err)) ||
                       !(p->expert_tiles = alloc_work(p, n_rows / EXPERT_ROW_STEP,
                                                      sizeof *p->expert_tiles, err))))
        return -1;
    return 0;
}

static int alloc_scratch(struct program *p, struct error *err)
{
    struct attention *a = &p->attention;
    size_t n_picks = p->limits.max_picks;
    size_t n_logits = n_picks * padded(plan_n_logits(p->plan), PITCH_STEP);

    if (!(a->rotations = alloc_work(p, a->n_rotations, sizeof *a->rotations, err)) ||
        !(a->partials = alloc_work(p, a->partials_bytes, 1, err)) ||
        !(a->softmaxes = alloc_work(p, a->n_softmaxes, sizeof *a->softmaxes, err)) ||
        !(a->arrivals = alloc_work(p, (size_t)p->limits.max_rows * a->max_kv_heads,
                                   sizeof *a->arrivals, err)) ||
        !(p->pick_scratch = alloc_work(p, n_logits, sizeof *p->pick_scratch, err)) ||
        !(p->picked = alloc_work(p, n_picks, sizeof *p->picked, err)) ||
        !(p->tops = alloc_work(p, n_picks * p->limits.max_top, sizeof *p->tops, err)))
        return -1;
    return alloc_grouping(p, err);
}

/* Product kernels are tried on the weights' own memory, before the weights arrive. */
int program_load(struct program *program, struct error *err)
{
    const struct plan *plan = program->plan;
    struct gpu *gpu = program->gpu;

    program->vectors = xcalloc(plan->n_vectors, sizeof *program->vectors);
    attention_lay_out(&program->attention, plan, &program->options, &program->limits, gpu);
    lay_out_matrices(program);
    dataflow_decide(program);
    lay_out_buffers(program);
    if (check_shape(plan, err) < 0 || check_heads(&program->attention, err) < 0 ||
        alloc_matrices(program, err) < 0 || choose_products(program, err) < 0 ||
        alloc_buffers(program, err) < 0 || alloc_scratch(program, err) < 0 ||
        upload_vectors(program->vectors, gpu, plan, err) < 0)
        return -1;
    return upload_matrices(program->matrices, program->packings, gpu, plan,
                           program->options.n_threads, err);
}

void program_release(struct program *program)
{
    for (int i = 0; program->ops && i < program->plan->n_ops; i++)
        if (program->ops[i].owns_choices)
            free((void *)program->ops[i].choices);
    free(program->ops);
    free(program->vectors);
    free(program->buffers);
    free(program->matrices);
    free(program->packings);
    attention_release(&program->attention);
}
