#include "cpu/overlays.h"

#include <stdlib.h>

#include "cpu/product.h"

struct attached {
    const struct overlay *overlay;
    struct weights weights;
    struct rows thin; /* a row for each of the step's */
    struct attached *next;
};

static struct attached *close_attached(struct attached *attached)
{
    struct attached *next = attached->next;

    weights_release(&attached->weights);
    free(attached->thin.values);
    free(attached);
    return next;
}

int overlays_attach(struct backend *backend, const struct overlay *overlay, struct error *err)
{
    struct machine *machine = (struct machine *)backend;
    struct attached *attached = xcalloc(1, sizeof *attached);
    struct matrix_use *uses = xcalloc(overlay->weights.n_matrices, sizeof *uses);
    int result = weights_load(&attached->weights, &overlay->weights, machine->kernels,
                              &machine->options, uses, machine->pool, err);

    free(uses);
    if (result < 0) {
        close_attached(attached);
        return -1;
    }
    attached->overlay = overlay;
    attached->thin.stride = size_round_up(overlay->max_thin + 1, machine->kernels->strip_outputs);
    attached->thin.values =
        xaligned_calloc(LINE_BYTES, size_max(machine->limits.max_rows, machine->limits.max_picks),
                        attached->thin.stride * sizeof(float));
    attached->next = machine->attached;
    machine->attached = attached;
    return 0;
}

void overlays_detach(struct backend *backend, const struct overlay *overlay)
{
    struct attached **link = &((struct machine *)backend)->attached;

    while ((*link)->overlay != overlay)
        link = &(*link)->next;
    *link = close_attached(*link);
}

void overlays_release(struct machine *machine)
{
    while (machine->attached)
        machine->attached = close_attached(machine->attached);
}

static struct term term_of(const struct attached *attached, int matrix, int bias,
                           const struct rows *in)
{
    const struct weights *weights = &attached->weights;

    return (struct term){
        .matrix = &weights->matrices[matrix],
        .bias = weights_vector(weights, bias),
        .kernels = &weights->kernels->matmul[weights->matrices[matrix].format],
        .in = (const char *)in->values,
        .in_stride_bytes = in->stride * sizeof(float),
        .group_depth = 1,
        .group_bytes = sizeof(float),
    };
}

static void product_task(const void *job, int task, int thread)
{
    product_run(job, task, thread);
}

/* These weights are never announced to the pool, whose threads might read them after a detach. */
static void multiply(const struct machine *machine, struct overlay_run run, struct term term,
                     const struct rows *out, bool accumulate)
{
    struct multiplying shared = {machine, term, .accumulate = accumulate, .out = out};
    const int32_t *rows = machine->counting + run.first;
    struct product product = {&shared, 0, run.n, rows, rows};

    pool_run(machine->pool, product_cut(&product, machine->n_threads), product_task, &product);
}

static void adapt_run(const struct machine *machine, const struct op *op, struct overlay_run run)
{
    const struct attached *attached = machine->attached;

    while (attached->overlay->id != run.id)
        attached = attached->next;

    const struct overlay_site *site = &attached->overlay->sites[op->site];
    const struct rows *thin = &attached->thin;

    if (site->down == PLAN_NONE)
        return;
    if (op->in != PLAN_NONE)
        multiply(machine, run, term_of(attached, site->down, PLAN_NONE, &machine->buffers[op->in]),
                 thin, false);
    for (int row = run.first; op->in == PLAN_NONE && row < run.first + run.n; row++)
        strips_read_row(thin->values + row * thin->stride, &attached->weights.matrices[site->down],
                        machine->kernels, machine->batch->tokens[row]);
    multiply(machine, run, term_of(attached, site->up, site->bias, thin),
             &machine->buffers[op->out], true);
}

void run_adapt(const struct machine *machine, const struct op *op)
{
    struct overlay_run run = {0};

    while (overlay_next_run(&run, machine->batch, machine->buffers[op->out].per_pick))
        adapt_run(machine, op, run);
}
