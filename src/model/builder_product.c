/* One product of the forward pass, as operations. Without an adapter it is one. With one it is
 *
 *     thin = down(in)        the A of every part, stacked, times its scale
 *     out  = base(in)
 *     out += up(thin)        each part's B, in the columns of its own A, and 0 in the others
 *
 * DoRA then multiplies by its gains, and only then adds the bias. */
#include "model/builder.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "model/dora.h"

/* Parts that are quantized in different ways are multiplied apart, in up to this many runs. */
enum {
    MAX_RUNS = 4
};

int builder_spare(struct builder *builder, int width, int like)
{
    struct plan *plan = builder->plan;
    struct plan_buffer wanted = plan->buffers[like];

    for (int i = 0; i < MIN(builder->n_spares, BUILDER_N_SPARES); i++) {
        const struct plan_buffer *spare = &plan->buffers[builder->spares[i]];

        if (builder->spares[i] != like && spare->width == width &&
            spare->per_pick == wanted.per_pick && spare->n_slots == wanted.n_slots)
            return builder->spares[i];
    }

    int buffer = plan_add_buffer(plan, width, wanted.per_pick);

    plan->buffers[buffer].n_slots = wanted.n_slots;
    builder->spares[builder->n_spares++ % BUILDER_N_SPARES] = buffer;
    return buffer;
}

static int add_matrix(struct builder *builder, int n_in, const struct matrix_part *parts,
                      int n_parts, bool precise)
{
    int matrix = plan_add_matrix(builder->plan, n_in, parts, n_parts);

    builder->plan->matrices[matrix].precise = precise;
    return matrix;
}

int builder_matrix(struct builder *builder, const struct linear *parts, int n_parts, bool precise)
{
    struct matrix_part *list = xcalloc((size_t)n_parts, sizeof *list);

    for (int i = 0; i < n_parts; i++)
        list[i] = parts[i].weight;

    int matrix = add_matrix(builder, parts->n_in, list, n_parts, precise);

    free(list);
    return matrix;
}

static struct matrix_part zeros(int n_out)
{
    return (struct matrix_part){.is_zero = true, .n_out = n_out};
}

/* That of the base, or of the UPDATE. PLAN_NONE if no part has one. */
static int read_bias(struct builder *builder, const struct linear *parts, int n_parts, bool update)
{
    struct matrix_part *list = xcalloc((size_t)n_parts, sizeof *list);
    bool any = false;

    for (int i = 0; i < n_parts; i++) {
        bool has_bias = update ? parts[i].lora.has_bias : parts[i].has_bias;

        list[i] = update ? parts[i].lora.bias : parts[i].bias;
        if (!has_bias)
            list[i] = zeros(parts[i].weight.n_out);
        any |= has_bias;
    }

    int bias = any ? builder_read_vector(builder, list, n_parts, 1) : PLAN_NONE;

    free(list);
    return bias;
}

static void multiply(struct builder *builder, struct product product, struct op_matmul matmul)
{
    matmul.accumulate = product.accumulate;
    matmul.n_experts = product.n_experts;
    matmul.routes = product.routes;
    plan_add_op(builder->plan, (struct op){product.n_experts ? OP_EXPERTS : OP_MATMUL, product.in,
                                           product.out, .matmul = matmul});
}

static void mix(struct builder *builder, int in, int out, struct op_mix mix)
{
    plan_add_op(builder->plan, (struct op){OP_MIX, in, out, .mix = mix});
}

/* The two matrices of an adapter, as they are put together. */
struct factors {
    struct matrix_part *downs, *ups;
    int n_downs, n_ups;
};

static bool shares_down(const struct linear *a, const struct linear *b)
{
    return a->lora.rank > 0 && a->lora.down.offset == b->lora.down.offset;
}

/* Adds the factors of one expert's PARTS, or of a plain product's. Slices of one module share
 * their A. Returns the sum of the ranks. */
static int add_factors(struct factors *out, const struct linear *parts, int n_parts)
{
    struct matrix_part *ups = out->ups + out->n_ups;
    int width = 0;

    for (int i = 0; i < n_parts; i++) {
        const struct lora *lora = &parts[i].lora;
        int earlier = 0;

        ups[i] = lora->rank > 0 ? lora->up : zeros(parts[i].weight.n_out);
        if (lora->rank == 0)
            continue;
        while (!shares_down(&parts[earlier], &parts[i]))
            earlier++;
        ups[i].n_in = lora->rank;
        ups[i].first_in = earlier < i ? ups[earlier].first_in : width;
        if (earlier == i) {
            out->downs[out->n_downs++] = lora->down;
            width += lora->rank;
        }
    }
    out->n_ups += n_parts;
    return width;
}

/* Returns the width of `thin`: the widest that any expert needs, or 0 without an adapter. */
static int list_factors(struct factors *out, const struct linear *parts, int n_parts, int n_experts)
{
    int n_each = n_parts / MAX(n_experts, 1);
    int width = 0;

    for (int i = 0; i < n_parts; i += n_each)
        width = MAX(width, add_factors(out, parts + i, n_each));
    out->n_downs = out->n_ups = 0;
    for (int i = 0; i < n_parts; i += n_each) {
        int n_lacking = width - add_factors(out, parts + i, n_each);

        if (n_lacking > 0)
            out->downs[out->n_downs++] = zeros(n_lacking);
    }
    return width;
}

static void multiply_adapted(struct builder *builder, struct product product, struct op_matmul base,
                             const struct linear *parts, int n_parts)
{
    struct matrix_part *lists = xcalloc(3 * (size_t)n_parts, sizeof *lists);
    struct factors factors = {.ups = lists, .downs = lists + n_parts};
    int width = list_factors(&factors, parts, n_parts, product.n_experts);
    struct product down = product;
    struct product up = product;

    if (width > 0) {
        int matrix = add_matrix(builder, parts->n_in, factors.downs, factors.n_downs, true);

        down.out = up.in = builder_spare(builder, width, product.out);
        down.accumulate = false;
        multiply(builder, down, (struct op_matmul){matrix, PLAN_NONE});
    }
    multiply(builder, product, base);
    if (width > 0) {
        int matrix = add_matrix(builder, width, factors.ups, factors.n_ups, true);
        int bias = read_bias(builder, parts, n_parts, true);

        up.accumulate = true;
        multiply(builder, up, (struct op_matmul){matrix, bias, .is_update = true});
    }
    free(lists);
}

static int read_gains(struct builder *builder, const struct linear *parts, int n_parts, int n_out)
{
    float *gains = xcalloc((size_t)n_out, sizeof *gains);

    for (int i = 0, first = 0; i < n_parts && !builder->failed; first += parts[i++].weight.n_out)
        builder_passes(builder, dora_gains(gains + first, parts[i].weight, parts[i].n_in,
                                           &parts[i].lora, builder->err));
    return plan_take_vector(builder->plan, gains, n_out);
}

static void multiply_dora(struct builder *builder, struct product product, struct op_matmul base,
                          const struct linear *parts, int n_parts)
{
    int n_out = builder->plan->buffers[product.out].width;
    struct op_mix gain = {MIX_PUT, .gain = read_gains(builder, parts, n_parts, n_out), base.bias};
    struct product apart = {.in = product.in, .out = product.out};

    if (product.accumulate)
        apart.out = builder_spare(builder, n_out, product.out);
    base.bias = PLAN_NONE;
    multiply_adapted(builder, apart, base, parts, n_parts);
    mix(builder, apart.out, apart.out, gain);
    if (product.accumulate)
        mix(builder, apart.out, product.out, (struct op_mix){MIX_ADD, .scalar = 1});
}

void builder_product_of(struct builder *builder, struct product product, int matrix,
                        const struct linear *parts, int n_parts)
{
    struct op_matmul base = {matrix, read_bias(builder, parts, n_parts, false)};
    bool is_dora = false;

    for (int i = 0; i < n_parts; i++)
        is_dora |= parts[i].lora.has_magnitude;
    if (is_dora && product.n_experts > 0 && !builder->failed)
        builder_passes(builder, error_set(builder->err, STATUS_DATA,
                                          "use_dora is not supported on experts, as in peft"));
    if (builder->failed)
        return;
    if (is_dora)
        multiply_dora(builder, product, base, parts, n_parts);
    else
        multiply_adapted(builder, product, base, parts, n_parts);
}

/* Where the run of parts from FIRST on that have one code ends. */
static int end_of_run(const struct linear *parts, int n_parts, int first)
{
    int end = first + 1;

    while (end < n_parts && parts[end].weight.packing.code == parts[first].weight.packing.code)
        end++;
    return end;
}

/* In one matrix, the quantized ones would have to be widened. */
static bool is_worth_splitting(struct product product, const struct linear *parts, int n_parts)
{
    int n_runs = 0;

    for (int first = 0; first < n_parts; first = end_of_run(parts, n_parts, first))
        n_runs++;
    return n_runs > 1 && n_runs <= MAX_RUNS && !product.accumulate && product.n_experts == 0;
}

static void multiply_runs(struct builder *builder, struct product product,
                          const struct linear *parts, int n_parts)
{
    struct op_mix put = {MIX_PUT, .gain = PLAN_NONE, .bias = PLAN_NONE};

    for (int first = 0, end = 0; first < n_parts; first = end) {
        end = end_of_run(parts, n_parts, first);

        int matrix = builder_matrix(builder, parts + first, end - first, product.precise);
        int n_out = builder->plan->matrices[matrix].n_out;
        struct product run = {product.in, builder_spare(builder, n_out, product.out)};

        builder_product_of(builder, run, matrix, parts + first, end - first);
        mix(builder, run.out, product.out, put);
        put.first += n_out;
    }
}

void builder_product(struct builder *builder, struct product product, const struct linear *parts,
                     int n_parts)
{
    if (builder->failed)
        return;
    if (is_worth_splitting(product, parts, n_parts))
        multiply_runs(builder, product, parts, n_parts);
    else
        builder_product_of(builder, product,
                           builder_matrix(builder, parts, n_parts, product.precise), parts,
                           n_parts);
}
