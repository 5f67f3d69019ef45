/* Matrix products. A plain one is a product of all the step's rows. For experts, the rows are
 * grouped by expert, so that each expert's weights are read once, and each group is a product. An
 * output is one chain over its own row, so it cannot tell which rows it was grouped with. */
#include "cpu/fuse.h"
#include "cpu/product.h"

/* An operation's products, whose tasks are numbered one after another. */
struct products {
    struct product *list;
    int32_t *ends; /* the task after the last of each */
    int n;
};

/* In the shared scratch. */
struct workshop {
    char *quantized; /* [row of `in`] */
    struct products products;
    int32_t *group_ends;     /* [expert] */
    int32_t *tokens, *slots; /* of the rows, by expert */
    size_t n_bytes;
};

/* NULL if the inputs of OP stay floats. */
static const struct quant_kernels *quant_of(const struct machine *machine, const struct op *op)
{
    return strip_quant(machine->kernels, machine->weights.matrices[op->matmul.matrix].format);
}

static size_t quantized_row_bytes(const struct machine *machine, const struct op *op)
{
    const struct quant_kernels *quant = quant_of(machine, op);
    size_t width = machine->plan->buffers[op->in].width;

    return quant ? size_ceil_div(width, quant->group_depth) * quant->group_bytes : 0;
}

/* SCRATCH may be NULL, for the size alone. */
static struct workshop workshop_at(char *scratch, const struct machine *machine,
                                   const struct op *op)
{
    const struct packed *matrix = &machine->weights.matrices[op->matmul.matrix];
    size_t n_slots = op->kind == OP_EXPERTS ? max_rows_in(machine, op->out) : 0;
    struct workshop shop = {0};

    shop.quantized = carve(scratch, &shop.n_bytes, max_rows_in(machine, op->in),
                           quantized_row_bytes(machine, op));
    shop.products.list = carve(scratch, &shop.n_bytes, matrix->n_experts, sizeof(struct product));
    shop.products.ends = carve(scratch, &shop.n_bytes, matrix->n_experts, sizeof(int32_t));
    shop.group_ends = carve(scratch, &shop.n_bytes, matrix->n_experts, sizeof(int32_t));
    shop.tokens = carve(scratch, &shop.n_bytes, n_slots, sizeof(int32_t));
    shop.slots = carve(scratch, &shop.n_bytes, n_slots, sizeof(int32_t));
    return shop;
}

/* The quantized rows come first in the scratch. */
static void quantize_row(const struct machine *machine, const struct op *op, int row, int thread)
{
    char *out = machine->shared_scratch + row * quantized_row_bytes(machine, op);

    (void)thread;
    quant_of(machine, op)
        ->quantize(out, row_of(machine, op->in, row), machine->buffers[op->in].width);
}

static struct term term_of(const struct machine *machine, const struct op *op)
{
    const struct rows *in = &machine->buffers[op->in];
    struct term term = {
        .matrix = &machine->weights.matrices[op->matmul.matrix],
        .bias = weights_vector(&machine->weights, op->matmul.bias),
        .has_slots = in->n_slots > 1,
    };
    enum strip_format format = term.matrix->format;
    const struct quant_kernels *quant = quant_of(machine, op);

    if (quant) {
        for_each_row(machine, op, n_rows_in(machine, op->in), in->width, quantize_row);
        term.kernels = &quant->matmul;
        term.in = machine->shared_scratch;
        term.in_stride_bytes = quantized_row_bytes(machine, op);
        term.group_depth = quant->group_depth;
        term.group_bytes = quant->group_bytes;
    } else {
        term.kernels = &machine->kernels->matmul[strip_has_codes(format) ? STRIP_F32 : format];
        term.in = (const char *)in->values;
        term.in_stride_bytes = in->stride * sizeof(float);
        term.group_depth = 1;
        term.group_bytes = sizeof(float);
    }
    return term;
}

/* With the operations after OP that it does on the way. */
static struct multiplying multiplying_of(const struct machine *machine, const struct op *op)
{
    struct multiplying shared = {
        .machine = machine,
        .base = term_of(machine, op),
        .accumulate = op->matmul.accumulate,
    };

    while (machine->fused[op + 1 - machine->plan->ops]) {
        op++;
        if (op->kind == OP_ACTIVATE)
            shared.activation = &op->activate;
        else
            shared.update = term_of(machine, op);
    }
    shared.out = &machine->buffers[op->out];
    return shared;
}

/* A counting sort of the slots, which leaves a product for each expert that has any. */
static void group_by_expert(struct workshop *shop, const struct multiplying *shared,
                            const struct op *op)
{
    const struct machine *machine = shared->machine;
    int n_tokens = n_rows_in(machine, op->matmul.routes);
    int n_slots = shared->out->n_slots;
    int32_t *ends = memset(shop->group_ends, 0, op->matmul.n_experts * sizeof *ends);

    for (int token = 0; token < n_tokens; token++)
        for (int slot = 0; slot < n_slots; slot++)
            ends[(int)row_of(machine, op->matmul.routes, token)[slot]]++;
    for (int expert = 0, first = 0; expert < op->matmul.n_experts; expert++) {
        int n_rows = ends[expert];

        if (n_rows > 0)
            shop->products.list[shop->products.n++] =
                (struct product){shared, expert, n_rows, shop->tokens + first, shop->slots + first};
        ends[expert] = first;
        first += n_rows;
    }
    for (int token = 0; token < n_tokens; token++) {
        for (int slot = 0; slot < n_slots; slot++) {
            int at = ends[(int)row_of(machine, op->matmul.routes, token)[slot]]++;

            shop->tokens[at] = token;
            shop->slots[at] = token * n_slots + slot;
        }
    }
}

static void product_task(const void *job, int task, int thread)
{
    const struct products *products = job;
    int i = 0;

    while (products->ends[i] <= task)
        i++;
    product_run(&products->list[i], task - (i > 0 ? products->ends[i - 1] : 0), thread);
}

static void run_products(const struct machine *machine, const struct products *products)
{
    int n_threads = (int)size_ceil_div(machine->n_threads, products->n);
    int n_tasks = 0;

    for (int i = 0; i < products->n; i++) {
        n_tasks += product_cut(&products->list[i], n_threads);
        products->ends[i] = n_tasks;
    }
    pool_run(machine->pool, n_tasks, product_task, products);
}

/* Threads that wait can already fetch the weights that they will start the next product with,
 * unless routing has yet to say which those are. */
static void announce_next(const struct machine *machine, const struct op *op)
{
    const struct op *ops = machine->plan->ops;

    do
        op = op + 1 < ops + machine->plan->n_ops ? op + 1 : ops;
    while (!is_product(op) || machine->fused[op - ops]);
    if (op->kind == OP_EXPERTS)
        return;

    const struct packed *next = &machine->weights.matrices[op->matmul.matrix];
    int unit = product_unit(next, n_rows_in(machine, op->in), machine->n_threads);

    pool_announce(machine->pool, next->strips, (int)size_ceil_div(next->n_strips, unit),
                  next->strip_bytes * unit);
}

void run_matmul(const struct machine *machine, const struct op *op)
{
    int n_rows = n_rows_in(machine, op->in);

    if (n_rows == 0)
        return;

    struct multiplying shared = multiplying_of(machine, op);
    struct workshop shop = workshop_at(machine->shared_scratch, machine, op);

    if (op->kind == OP_EXPERTS)
        group_by_expert(&shop, &shared, op);
    else
        shop.products.list[shop.products.n++] =
            (struct product){&shared, 0, n_rows, machine->counting, machine->counting};
    announce_next(machine, op);
    run_products(machine, &shop.products);
}

struct scratch_need need_of_matmul(const struct machine *machine, const struct op *op)
{
    return (struct scratch_need){workshop_at(NULL, machine, op).n_bytes,
                                 product_scratch_bytes(machine)};
}
