#include "tests/unit/scalar.h"

#include "tests/unit/scalar_run.h"

static void norm(const struct run *run, const struct op *op, int row)
{
    int n = run->plan->vectors[op->norm.weight].n;
    const float *bias = vector_of(run, op->norm.bias);
    float *x = row_of(run, op->out, row);

    memmove(x, row_of(run, op->in, row), width_of(run, op->in) * sizeof *x);
    x += op->norm.first;
    for (int n_done = 0; n_done < op->norm.n_runs; n_done++, x += n) {
        float mean = lane_sum(x, n, false) / (float)n;

        for (int i = 0; op->norm.centred && i < n; i++)
            x[i] -= mean;
        scale_by_norm(x, vector_of(run, op->norm.weight), n, op->norm.epsilon);
        for (int i = 0; bias && i < n; i++)
            x[i] += bias[i];
    }
}

static float activated(const struct op_activate *activation, float gate, float up)
{
    switch (activation->function) {
    case FUNCTION_SILU:
        return exact_silu(gate) * up;
    case FUNCTION_GELU:
        return exact_gelu(gate) * up;
    case FUNCTION_GELU_ERF:
        return exact_gelu_erf(gate) * up;
    default:
        return exact_clamped_swiglu(gate, up, activation->slope, activation->limit);
    }
}

static void activate(const struct run *run, const struct op *op, int row)
{
    const float *in = row_of(run, op->in, row);
    int n = width_of(run, op->out);

    for (int i = 0; i < n; i++)
        row_of(run, op->out, row)[i] =
            activated(&op->activate, in[i], op->activate.gated ? in[n + i] : 1);
}

static float mixed(const struct op_mix *mix, float out, const float *in, int i)
{
    switch (mix->kind) {
    case MIX_SCALE:
        return in[i] * mix->scalar;
    case MIX_ADD:
        return out + in[i] * mix->scalar;
    case MIX_TIMES:
        return out * in[i];
    case MIX_GATE:
        return out * exact_sigmoid(in[0]);
    default:
        return exact_soft_cap(in[i], mix->scalar);
    }
}

static void put(const struct run *run, const struct op *op, int row)
{
    const float *gain = vector_of(run, op->mix.gain);
    const float *bias = vector_of(run, op->mix.bias);

    for (int i = 0; i < width_of(run, op->in); i++) {
        float y = row_of(run, op->in, row)[i] * (gain ? gain[i] : 1);

        row_of(run, op->out, row)[op->mix.first + i] = bias ? y + bias[i] : y;
    }
}

static void mix(const struct run *run, const struct op *op, int row)
{
    float *out = row_of(run, op->out, row);

    if (op->mix.kind == MIX_PUT) {
        put(run, op, row);
        return;
    }
    for (int i = 0; i < width_of(run, op->out); i++)
        out[i] = mixed(&op->mix, out[i], row_of(run, op->in, row) + op->mix.first, i);
}

static void gather(const struct run *run, const struct op *op, int row)
{
    memcpy(row_of(run, op->out, row), row_of(run, op->in, row),
           width_of(run, op->in) * sizeof(float));
}

static void run_op(const struct run *run, const struct op *op)
{
    static void (*const by_row[N_OP_KINDS])(const struct run *, const struct op *, int) = {
        [OP_EMBED] = scalar_embed,
        [OP_NORM] = norm,
        [OP_STORE] = scalar_store,
        [OP_ATTEND] = scalar_attend,
        [OP_ACTIVATE] = activate,
        [OP_CONVOLVE] = scalar_convolve,
        [OP_MIX] = mix,
        [OP_ROUTE] = scalar_route,
        [OP_COMBINE] = scalar_combine,
        [OP_GATHER] = gather,
    };
    int n_rows = n_rows_of(run, op->out == PLAN_NONE ? op->in : op->out);

    if (op->kind == OP_MATMUL || op->kind == OP_EXPERTS)
        scalar_multiply(run, op);
    if (op->kind == OP_RECUR)
        scalar_recur(run, op);
    for (int row = 0; by_row[op->kind] && row < n_rows; row++)
        by_row[op->kind](run, op, row);
}

static void free_all(float **arrays, int n)
{
    for (int i = 0; i < n; i++)
        free(arrays[i]);
    free(arrays);
}

float *scalar_logits(const struct plan *plan, const struct backend_options *options,
                     const int32_t *tokens, int n)
{
    struct run run = {plan,
                      options,
                      tokens,
                      n,
                      xcalloc(plan->n_buffers, sizeof(float *)),
                      xcalloc(plan->n_caches, sizeof(float *))};
    int last = plan->ops[plan->n_ops - 1].in;

    for (int i = 0; i < plan->n_buffers; i++)
        run.buffers[i] = xcalloc(n_rows_of(&run, i), width_of(&run, i) * sizeof(float));
    for (int i = 0; i < plan->n_caches; i++)
        run.caches[i] = xcalloc((size_t)n * plan->caches[i].n_kv_heads,
                                2 * sizeof(float) * (plan->caches[i].head_dim + 1));
    for (int i = 0; i < plan->n_ops; i++)
        run_op(&run, &plan->ops[i]);

    float *logits = xmemdup(run.buffers[last], sizeof *logits * n * width_of(&run, last));

    free_all(run.buffers, plan->n_buffers);
    free_all(run.caches, plan->n_caches);
    return logits;
}
