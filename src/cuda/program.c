#include "cuda/program.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/number.h"
#include "cuda/gpu_matrix.h"
#include "cuda/upload.h"

enum {
    MAX_SPARE_PARTIALS = 4096, /* beyond one a row, for splitting long contexts */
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

/* The widest window of any layer, or 0 if one has none. */
static int widest_window(const struct plan *plan)
{
    int widest = 0;

    for (const struct op *op = plan->ops; op < plan->ops + plan->n_ops; op++) {
        if (op->kind != OP_ATTEND)
            continue;
        if (op->attention.window == 0)
            return 0;
        widest = (int)size_max(widest, op->attention.window);
    }
    return widest;
}

static bool attends_on_tensor_cores(const struct program *program)
{
    const struct plan_attention *shape = &program->plan->attention;
    const struct backend_options *options = &program->options;

    return options->numerics == NUMERICS_TENSOR && options->kv_dtype == DTYPE_F16 &&
           !options->reference_attention && shape->n_layers > 0 &&
           shape->head_dim % HEAD_PITCH_STEP == 0 && shape->head_dim <= FLASH_MAX_DIM &&
           shape->n_heads / shape->n_kv_heads <= FLASH_QUERIES;
}

static void lay_out_attention(struct program *program)
{
    const struct plan_attention *shape = &program->plan->attention;
    const struct backend_limits *limits = &program->limits;
    size_t n_spare = (size_t)limits->max_rows * ((limits->max_positions - 1) / FLASH_SEGMENT);

    program->cache = (struct cache){NULL, format_of(program->options.kv_dtype), shape->n_kv_heads,
                                    shape->head_dim, padded(shape->head_dim, HEAD_PITCH_STEP)};
    if (attends_on_tensor_cores(program))
        program->tiling = (struct tiling){
            .tile_rows = FLASH_QUERIES / (shape->n_heads / shape->n_kv_heads),
            .window = widest_window(program->plan),
            .max_partials = limits->max_rows + (int)size_min(n_spare, MAX_SPARE_PARTIALS),
            .n_parallel = ceil_div(2 * program->gpu->n_multiprocessors, shape->n_kv_heads),
        };
}

static enum format weight_format(const struct program *program, enum dtype stored)
{
    if (program->options.int8)
        return FORMAT_INT8;
    return program->options.numerics == NUMERICS_TENSOR ? FORMAT_BF16 : format_of(stored);
}

static int max_rows_of(const struct program *program, int buffer)
{
    return program->plan->buffers[buffer].per_pick ? program->limits.max_picks
                                                   : program->limits.max_rows;
}

static void lay_out_matrices(struct program *program)
{
    const struct plan *plan = program->plan;

    program->matrices = xcalloc(plan->n_matrices, sizeof *program->matrices);
    program->buffers = xcalloc(plan->n_buffers, sizeof *program->buffers);
    for (int i = 0; i < plan->n_matrices; i++)
        program->matrices[i] = gpu_matrix_shape(weight_format(program, plan->matrices[i].dtype),
                                                plan->matrices[i].n_in, plan->matrices[i].n_out);
    for (int i = 0; i < plan->n_buffers; i++)
        program->buffers[i] =
            gpu_matrix_shape(FORMAT_F32, plan->buffers[i].width,
                             padded(bucket_of(max_rows_of(program, i)), BASELINE_ROWS));
}

struct gpu_matrix program_operand(const struct program *program, int buffer)
{
    const struct gpu_matrix *rows = &program->buffers[buffer];
    struct gpu_matrix operand =
        gpu_matrix_shape(weight_format(program, DTYPE_F32), rows->width, rows->height);

    if (program->operand)
        gpu_matrix_place(&operand, program->operand);
    return operand;
}

struct attend_args program_attend_args(const struct program *program)
{
    return (struct attend_args){
        .cache = program->cache,
        .partials = program->partials,
        .n_heads = program->plan->attention.n_heads,
        .max_positions = program->limits.max_positions,
    };
}

static bool feeds_product(const struct program *program, int index)
{
    const struct op *op = &program->plan->ops[index];
    bool writes_any_format = op->kind == OP_NORM || op->kind == OP_ACTIVATE ||
                             (op->kind == OP_ATTEND && program->tiling.tile_rows > 0);

    return program_has_operands(program) && writes_any_format && op[1].kind == OP_MATMUL &&
           op[1].in == op->out && !plan_is_read_again(program->plan, op->out, index + 2);
}

static int alloc_matrices(struct program *program, struct error *err)
{
    size_t needed = 0;
    size_t left;

    for (int i = 0; i < program->plan->n_matrices; i++)
        needed += gpu_matrix_bytes(&program->matrices[i]);
    if (gpu_free_bytes(&left, err) < 0)
        return -1;
    if (needed > left)
        return error_set(err, STATUS_TRY_LATER,
                         "%s of GPU memory is needed for the weights, and %s is free; %s",
                         number_format_size(needed).text, number_format_size(left).text,
                         program->options.int8 ? "use a larger card" : "try --quantize int8");
    for (int i = 0; i < program->plan->n_matrices; i++)
        if (gpu_matrix_alloc(&program->matrices[i], program->gpu, "the weights", err) < 0)
            return -1;
    return 0;
}

static bool are_alike(const struct program *program, const struct op *a, const struct op *b)
{
    if (b->kind != OP_MATMUL)
        return false;

    const struct gpu_matrix *first = &program->matrices[a->matmul.matrix];
    const struct gpu_matrix *second = &program->matrices[b->matmul.matrix];

    return first->height == second->height && first->width == second->width &&
           a->matmul.accumulate == b->matmul.accumulate &&
           max_rows_of(program, a->in) == max_rows_of(program, b->in);
}

/* For the product at FIRST, and all later ones like it. */
static int choose_products(struct program *program, int first, struct error *err)
{
    const struct op *ops = program->plan->ops;
    struct gpu_matrix weights[MAX_TIMED_MATRICES];
    struct product_request request = {weights, 0, ops[first].matmul.accumulate,
                                      max_rows_of(program, ops[first].in)};
    struct product_choice *choices;

    for (int i = first; i < program->plan->n_ops && request.n_weights < MAX_TIMED_MATRICES; i++)
        if (are_alike(program, &ops[first], &ops[i]))
            weights[request.n_weights++] = program->matrices[ops[i].matmul.matrix];
    if (product_choose(&choices, program->blas, &request, err) < 0)
        return -1;
    program->ops[first].owns_choices = true;
    program->ops[first].choices = choices;
    for (int i = first + 1; i < program->plan->n_ops; i++)
        if (are_alike(program, &ops[first], &ops[i]))
            program->ops[i].choices = choices;
    return 0;
}

static int decide_ops(struct program *program, struct error *err)
{
    const struct plan *plan = program->plan;

    program->ops = xcalloc(plan->n_ops, sizeof *program->ops);
    for (int i = 0; i < plan->n_ops; i++) {
        program->ops[i].feeds_product = feeds_product(program, i);
        if (plan->ops[i].kind == OP_MATMUL && program_has_operands(program) &&
            !program->ops[i].choices && choose_products(program, i, err) < 0)
            return -1;
    }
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
        if (program->ops[i].choices) {
            struct gpu_matrix operand = program_operand(program, program->plan->ops[i].in);

            operand_bytes = size_max(operand_bytes, gpu_matrix_bytes(&operand));
        }
    }
    program->operand = alloc_work(program, operand_bytes, 1, err);
    return program->operand ? 0 : -1;
}

static int alloc_scratch(struct program *p, struct error *err)
{
    const struct plan_attention *shape = &p->plan->attention;
    struct attend_args attend = program_attend_args(p);
    size_t n_picks = p->limits.max_picks;
    size_t n_pairs = (size_t)p->limits.max_rows * (shape->n_rotary / 2);
    size_t n_logits = n_picks * padded(p->plan->n_vocab, PITCH_STEP);
    size_t n_partial_heads = (size_t)p->tiling.max_partials * shape->n_heads;
    size_t partials_bytes = p->tiling.tile_rows > 0
                                ? n_partial_heads * shape->head_dim * sizeof *p->partials
                                : attend_partials_bytes(&attend);

    if (!(p->rotations = alloc_work(p, n_pairs, sizeof *p->rotations, err)) ||
        !(p->partials = alloc_work(p, partials_bytes, 1, err)) ||
        !(p->softmaxes = alloc_work(p, n_partial_heads, sizeof *p->softmaxes, err)) ||
        !(p->pick_scratch = alloc_work(p, n_logits, sizeof *p->pick_scratch, err)) ||
        !(p->picked = alloc_work(p, n_picks, sizeof *p->picked, err)) ||
        !(p->tops = alloc_work(p, n_picks * p->limits.max_top, sizeof *p->tops, err)))
        return -1;
    return 0;
}

/* Product kernels are tried on the weights' own memory, before the weights arrive. */
int program_load(struct program *program, struct error *err)
{
    const struct plan *plan = program->plan;
    struct gpu *gpu = program->gpu;

    program->vectors = xcalloc(plan->n_vectors, sizeof *program->vectors);
    lay_out_attention(program);
    lay_out_matrices(program);
    if (check_shape(plan, err) < 0 || alloc_matrices(program, err) < 0 ||
        decide_ops(program, err) < 0 || alloc_buffers(program, err) < 0 ||
        alloc_scratch(program, err) < 0 || upload_vectors(program->vectors, gpu, plan, err) < 0)
        return -1;
    return upload_matrices(program->matrices, gpu, plan, program->options.n_threads, err);
}

static size_t layer_page_bytes(const struct cache *cache)
{
    return cache_key_offset(cache, 1, 0, 0) * format_bytes(cache->format);
}

size_t program_page_bytes(const struct program *program)
{
    return layer_page_bytes(&program->cache) * program->plan->attention.n_layers;
}

int program_reserve(struct program *program, int n_pages, int n_states, struct error *err)
{
    program->layer_bytes = n_pages * layer_page_bytes(&program->cache);
    program->cache.pages =
        gpu_alloc(program->gpu, n_pages * program_page_bytes(program), "keys and values", err);
    if (!program->cache.pages)
        return -1;
    program->states = gpu_alloc(program->gpu, n_states * plan_state_bytes(program->plan),
                                "recurrent states", err);
    return program->states ? 0 : -1;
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
    free(program->tiling.tiles);
}
