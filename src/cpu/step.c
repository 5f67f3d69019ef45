/* The table of operations: the memory that they work in, and one step through them. */
#include <string.h>

#include "base/clock.h"
#include "cpu/machine.h"
#include "cpu/overlays.h"

static void run_enter(const struct machine *machine, const struct op *op)
{
    size_t width = machine->buffers[op->out].width;

    for (int i = 0; i < machine->batch->n_rows; i++)
        memcpy(row_of(machine, op->out, i), machine->batch->entering + i * width,
               width * sizeof(float));
}

static void run_leave(const struct machine *machine, const struct op *op)
{
    size_t width = machine->buffers[op->in].width;

    for (int i = 0; machine->batch->leaving && i < machine->batch->n_rows; i++)
        memcpy(machine->batch->leaving + i * width, row_of(machine, op->in, i),
               width * sizeof(float));
}

static const struct operation {
    void (*run)(const struct machine *machine, const struct op *op);
    struct scratch_need (*need)(const struct machine *machine, const struct op *op);
} operations[N_OP_KINDS] = {
    [OP_EMBED] = {run_embed, need_of_embed},
    [OP_NORM] = {run_norm, NULL},
    [OP_MATMUL] = {run_matmul, need_of_matmul},
    [OP_STORE] = {run_store, NULL},
    [OP_ATTEND] = {run_attend, need_of_attend},
    [OP_ACTIVATE] = {run_activate, NULL},
    [OP_CONVOLVE] = {run_convolve, need_of_convolve},
    [OP_RECUR] = {run_recur, need_of_recur},
    [OP_MIX] = {run_mix, NULL},
    [OP_ROUTE] = {run_route, need_of_route},
    [OP_EXPERTS] = {run_matmul, need_of_matmul},
    [OP_COMBINE] = {run_combine, NULL},
    [OP_ADAPT] = {run_adapt, NULL},
    [OP_GATHER] = {run_gather, NULL},
    [OP_PICK] = {run_pick, need_of_pick},
    [OP_ENTER] = {run_enter, NULL},
    [OP_LEAVE] = {run_leave, NULL},
};

static struct scratch_need largest_need(const struct machine *machine)
{
    const struct plan *plan = machine->plan;
    struct scratch_need largest = {0};

    for (const struct op *op = plan->ops; op < plan->ops + plan->n_ops; op++) {
        if (!operations[op->kind].need)
            continue;

        struct scratch_need need = operations[op->kind].need(machine, op);

        largest.shared = size_max(largest.shared, need.shared);
        largest.thread = size_max(largest.thread, need.thread);
    }
    return largest;
}

/* Whole strips, and an odd number of lines, so that the rows of a tile fall in different sets of
 * the cache. */
static size_t stride_of(const struct machine *machine, int width)
{
    return size_round_up(width, machine->kernels->strip_outputs) | LINE_FLOATS;
}

static size_t longest_step(const struct machine *machine)
{
    return size_max(machine->limits.max_rows, machine->limits.max_picks);
}

/* Returns the bytes that it all takes, which is all that it does before the region exists. */
static size_t lay_out_work(struct machine *machine)
{
    const struct plan *plan = machine->plan;
    const struct backend_limits *limits = &machine->limits;
    struct scratch_need need = largest_need(machine);
    char *work = machine->work.bytes;
    size_t used = 0;

    for (int i = 0; i < plan->n_buffers; i++) {
        struct rows *rows = &machine->buffers[i];

        rows->width = plan->buffers[i].width;
        rows->per_pick = plan->buffers[i].per_pick;
        rows->n_slots = plan->buffers[i].n_slots;
        rows->stride = stride_of(machine, rows->width);
        rows->values = carve(work, &used, max_rows_in(machine, i), rows->stride * sizeof(float));
    }
    machine->thread_scratch_bytes = size_round_up(need.thread, LINE_BYTES);
    machine->thread_scratch = carve(work, &used, machine->n_threads, machine->thread_scratch_bytes);
    machine->shared_scratch = carve(work, &used, 1, need.shared);
    machine->places = carve(work, &used, limits->max_rows, sizeof(struct place));
    machine->counting = carve(work, &used, longest_step(machine), sizeof(int32_t));
    for (int i = 0; i < plan->n_rotations; i++)
        machine->rotations[i] =
            carve(work, &used, limits->max_rows, plan->rotations[i].n_rotary * sizeof(float));
    machine->results = carve(work, &used, limits->max_picks, sizeof(struct pick_result));
    machine->tops =
        carve(work, &used, limits->max_picks, limits->max_top * sizeof(struct top_logprob));
    return used;
}

int step_prepare(struct machine *machine, struct error *err)
{
    machine->buffers = xcalloc(machine->plan->n_buffers, sizeof *machine->buffers);
    machine->rotations = xcalloc(machine->plan->n_rotations, sizeof *machine->rotations);
    machine->backend.info.work_bytes = lay_out_work(machine);
    if (region_open(&machine->work, machine->backend.info.work_bytes, "activations", err) < 0)
        return -1;
    lay_out_work(machine);
    for (int i = 0; i < (int)longest_step(machine); i++)
        machine->counting[i] = i;
    return 0;
}

static void place_rows(struct machine *machine)
{
    const struct batch *batch = machine->batch;

    for (const struct span *span = batch->spans; span < batch->spans + batch->n_spans; span++)
        for (int i = 0; i < span->n_rows; i++)
            machine->places[span->first_row + i] = (struct place){span->position + i, span};
}

void step_run(struct machine *machine, const struct batch *batch)
{
    const struct plan *plan = machine->plan;

    machine->batch = batch;
    place_rows(machine);
    run_rotations(machine);
    for (const struct op *op = plan->ops; op < plan->ops + plan->n_ops; op++) {
        if (machine->fused[op - plan->ops])
            continue;

        double start = machine->options.profile ? clock_seconds() : 0;

        if (op->kind == OP_ATTEND && machine->options.reference_attention)
            run_attend_reference(machine, op);
        else
            operations[op->kind].run(machine, op);
        if (machine->options.profile)
            machine->backend.op_seconds[op->kind] += clock_seconds() - start;
    }
    machine->batch = NULL;
}
