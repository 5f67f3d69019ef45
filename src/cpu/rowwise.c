/* The operations that treat each row on its own. */
#include "cpu/machine.h"
#include "cpu/sampler.h"

/* Fewer floats than this are done sooner than another core hears of them. */
enum {
    TASK_FLOATS = 4096
};

struct row_job {
    const struct machine *machine;
    const struct op *op;
    row_function *function;
    int n_rows, n_tasks;
};

static void row_task(const void *argument, int task, int thread)
{
    const struct row_job *job = argument;
    int end = even_cut(job->n_rows, job->n_tasks, task + 1);

    for (int row = even_cut(job->n_rows, job->n_tasks, task); row < end; row++)
        job->function(job->machine, job->op, row, thread);
}

void for_each_row(const struct machine *machine, const struct op *op, int n_rows, size_t width,
                  row_function *function)
{
    int n_tasks = (int)size_min(n_rows, size_ceil_div(n_rows * width, TASK_FLOATS));

    pool_run(machine->pool, n_tasks, row_task,
             &(struct row_job){machine, op, function, n_rows, n_tasks});
}

static void for_each_output(const struct machine *machine, const struct op *op,
                            row_function *function)
{
    for_each_row(machine, op, n_rows_in(machine, op->out), machine->buffers[op->out].width,
                 function);
}

static void embed_row(const struct machine *machine, const struct op *op, int row, int thread)
{
    float *out = row_of(machine, op->out, row);
    const struct packed *matrices = machine->weights.matrices;
    float *position = scratch_of(machine, thread);

    strips_read_row(out, &matrices[op->embed.table], machine->kernels, machine->batch->tokens[row]);
    if (op->embed.positions == PLAN_NONE)
        return;
    strips_read_row(position, &matrices[op->embed.positions], machine->kernels,
                    machine->places[row].position);
    for (int i = 0; i < machine->buffers[op->out].width; i++)
        out[i] += position[i];
}

void run_embed(const struct machine *machine, const struct op *op)
{
    for_each_output(machine, op, embed_row);
}

struct scratch_need need_of_embed(const struct machine *machine, const struct op *op)
{
    return (struct scratch_need){.thread = machine->plan->buffers[op->out].width * sizeof(float)};
}

static void norm_row(const struct machine *machine, const struct op *op, int row, int thread)
{
    const struct op_norm *norm = &op->norm;
    int length = machine->plan->vectors[norm->weight].n;

    (void)thread;
    for (int run = 0, at = norm->first; run < norm->n_runs; run++, at += length)
        machine->kernels->rows->norm(
            row_of(machine, op->out, row) + at, row_of(machine, op->in, row) + at,
            weights_vector(&machine->weights, norm->weight),
            weights_vector(&machine->weights, norm->bias), length, norm->epsilon, norm->centred);
}

void run_norm(const struct machine *machine, const struct op *op)
{
    for_each_output(machine, op, norm_row);
}

void activate_values(float *out, const float *gate, const float *up, int n,
                     const struct machine *machine, const struct op_activate *activation)
{
    const struct row_kernels *kernels = machine->kernels->rows;

    if (activation->function == FUNCTION_SILU)
        kernels->silu_times(out, gate, up, n);
    else if (activation->function == FUNCTION_CLAMPED)
        kernels->clamped_times(out, gate, up, n, activation->slope, activation->limit);
    else
        kernels->gelu_times(out, gate, up, n, activation->function == FUNCTION_GELU_ERF);
}

static void activate_row(const struct machine *machine, const struct op *op, int row, int thread)
{
    const float *in = row_of(machine, op->in, row);
    int width = machine->buffers[op->out].width;

    (void)thread;
    activate_values(row_of(machine, op->out, row), in, op->activate.gated ? in + width : NULL,
                    width, machine, &op->activate);
}

void run_activate(const struct machine *machine, const struct op *op)
{
    for_each_output(machine, op, activate_row);
}

static void mix_row(const struct machine *machine, const struct op *op, int row, int thread)
{
    const struct row_kernels *kernels = machine->kernels->rows;
    const struct op_mix *mix = &op->mix;
    const float *in = row_of(machine, op->in, row);
    float *out = row_of(machine, op->out, row);
    int width = machine->buffers[op->out].width;

    (void)thread;
    switch (mix->kind) {
    case MIX_SCALE:
    case MIX_ADD:
        kernels->scale(out, in + mix->first, mix->scalar, mix->kind == MIX_ADD ? out : NULL, width);
        break;
    case MIX_TIMES:
        kernels->times(out, out, in + mix->first, NULL, width);
        break;
    case MIX_GATE:
        kernels->scale(out, out, exact_sigmoid(in[mix->first]), NULL, width);
        break;
    case MIX_CAP:
        kernels->soft_cap(out, in + mix->first, mix->scalar, width);
        break;
    case MIX_PUT:
        kernels->times(out + mix->first, in, weights_vector(&machine->weights, mix->gain),
                       weights_vector(&machine->weights, mix->bias),
                       machine->buffers[op->in].width);
        break;
    }
}

void run_mix(const struct machine *machine, const struct op *op)
{
    for_each_output(machine, op, mix_row);
}

static void gather_row(const struct machine *machine, const struct op *op, int pick, int thread)
{
    (void)thread;
    memcpy(row_of(machine, op->out, pick), row_of(machine, op->in, machine->batch->picks[pick].row),
           machine->buffers[op->out].width * sizeof(float));
}

void run_gather(const struct machine *machine, const struct op *op)
{
    for_each_output(machine, op, gather_row);
}

/* Picks that follow one another are made in turn, by the thread that has the first. */
static void pick_row(const struct machine *machine, const struct op *op, int row, int thread)
{
    const struct batch *batch = machine->batch;
    struct sampler sampler = {machine->kernels->logits, plan_n_logits(machine->plan),
                              scratch_of(machine, thread)};
    float mu = batch->picks[row].mu;

    if (batch->picks[row].follows)
        return;
    do {
        const struct pick *pick = &batch->picks[row];
        const float *logits = row_of(machine, op->in, row);

        if (pick->logits)
            memcpy(pick->logits, logits, sampler.n_vocab * sizeof *logits);
        machine->results[row] = sampler_pick(machine->tops + (size_t)row * machine->limits.max_top,
                                             &sampler, logits, pick, batch->adjustments, mu);
        mu = machine->results[row].mu;
    } while (++row < batch->n_picks && batch->picks[row].follows);
}

void run_pick(const struct machine *machine, const struct op *op)
{
    for_each_row(machine, op, machine->batch->n_picks, plan_n_logits(machine->plan), pick_row);
}

struct scratch_need need_of_pick(const struct machine *machine, const struct op *op)
{
    (void)op;
    return (struct scratch_need){.thread = sampler_scratch_bytes(plan_n_logits(machine->plan))};
}
