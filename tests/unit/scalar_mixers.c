/* The operations in which a token meets those before it: attention, and the gated DeltaNet. */
#include "tests/unit/scalar_run.h"

static void prepare_head(float *head, int norm, const struct run *run,
                         const struct op_attention *attention, int row)
{
    if (norm != PLAN_NONE)
        scale_by_norm(head, vector_of(run, norm), run->plan->caches[attention->cache].head_dim,
                      attention->epsilon);
    if (attention->rotation == PLAN_NONE)
        return;

    const struct plan_rotation *rotation = &run->plan->rotations[attention->rotation];

    for (int i = 0; i < rotation->n_rotary / 2; i++) {
        float cosine;
        float sine;

        exact_rotation(&cosine, &sine, row, vector_of(run, rotation->frequencies)[i],
                       rotation->scale);
        exact_rotate(&head[i], &head[rotation->n_rotary / 2 + i], cosine, sine);
    }
}

void scalar_store(const struct run *run, const struct op *op, int row)
{
    const struct op_attention *attention = &op->attention;
    const struct plan_cache *cache = &run->plan->caches[attention->cache];
    size_t dim = cache->head_dim;
    size_t n_queries = attention->n_heads * dim;
    size_t n_keys = attention->borrows ? 0 : cache->n_kv_heads * dim;
    float *in = row_of(run, op->in, row);
    float *stored = run->caches[attention->cache] + 2 * n_keys * row;

    for (size_t i = 0; i < n_queries + n_keys; i += dim)
        prepare_head(in + i, i < n_queries ? attention->query_norm : attention->key_norm, run,
                     attention, row);
    for (size_t i = 0; attention->query_period && i < n_queries; i++)
        in[i] *= exact_query_factor(row, attention->query_period, attention->query_growth);
    for (size_t i = 0; i < 2 * n_keys; i++) {
        float x = in[n_queries + i];

        stored[i] = run->options->kv_dtype == DTYPE_F16 ? exact_from_f16(exact_to_f16(x)) : x;
    }
}

static void attend_head(const struct run *run, const struct op *op, int row, size_t h)
{
    const struct op_attention *attention = &op->attention;
    const struct plan_cache *cache = &run->plan->caches[attention->cache];
    size_t dim = cache->head_dim;
    size_t stride = 2 * dim * cache->n_kv_heads;
    const float *query = row_of(run, op->in, row) + h * dim;
    const float *keys =
        run->caches[attention->cache] + h / (attention->n_heads / cache->n_kv_heads) * dim;
    const float *values = keys + stride / 2;
    float *out = memset(row_of(run, op->out, row) + h * dim, 0, dim * sizeof *out);
    int window = cache->window;
    float maximum = -INFINITY;
    float total = 0;

    for (int j = window && row >= window ? row - window + 1 : 0; j <= row;) {
        int start = j - j % EXACT_ATTEND_CHUNK;
        int first = j - start;
        int end = (int)size_min(EXACT_ATTEND_CHUNK, row + 1 - start);
        float e[EXACT_ATTEND_CHUNK] = {0};
        float m = -INFINITY;
        float kept;
        float added;

        for (int i = first; i < end; i++) {
            e[i] = chain(query, keys + (start + i) * stride, 1, (int)dim) * attention->scale;
            e[i] = attention->cap > 0 ? exact_soft_cap(e[i], attention->cap) : e[i];
            m = fmaxf(m, e[i]);
        }
        for (int i = first; i < end; i++)
            e[i] = exact_exp(e[i] - m);
        exact_chunk_weights(&kept, &added, &maximum, m);
        total = exact_chunk_fold(total, kept, lane_sum(e, end, false), added);
        for (size_t d = 0; d < dim; d++)
            out[d] = exact_chunk_fold(
                out[d], kept, chain(e + first, values + j * stride + d, stride, end - first),
                added);
        j = start + end;
    }
    if (attention->sinks != PLAN_NONE)
        total += exact_exp(vector_of(run, attention->sinks)[h] - maximum);
    for (size_t d = 0; d < dim; d++)
        out[d] /= total;
}

void scalar_attend(const struct run *run, const struct op *op, int row)
{
    int width = width_of(run, op->out);
    const float *gates = row_of(run, op->in, row + 1) - width;

    for (int h = 0; h < op->attention.n_heads; h++)
        attend_head(run, op, row, h);
    for (int i = 0; op->attention.gated && i < width; i++)
        row_of(run, op->out, row)[i] *= exact_sigmoid(gates[i]);
}

void scalar_convolve(const struct run *run, const struct op *op, int row)
{
    int n_taps = run->plan->recurrence.n_taps;
    int n = plan_n_channels(&run->plan->recurrence);

    for (int channel = 0; channel < n; channel++) {
        float sum = 0;

        for (int tap = 0, from = row - n_taps + 1; tap < n_taps; tap++, from++)
            sum = fmaf(from < 0 ? 0 : row_of(run, op->in, from)[channel],
                       vector_of(run, op->recurrence.taps)[tap * n + channel], sum);
        row_of(run, op->out, row)[channel] = exact_silu(sum);
    }
}

static float *unit_copy(const float *x, int n, float factor)
{
    float inverse = 1.0F / sqrtf(lane_sum(x, n, true) + 1e-6F);
    float *out = xcalloc(n, sizeof *out);

    for (int i = 0; i < n; i++)
        out[i] = x[i] * inverse * factor;
    return out;
}

/* STATE is [value_dim][key_dim]. */
static void recur_head(float *state, const struct run *run, const struct op *op, int row, size_t h)
{
    const struct plan_recurrence *shape = &run->plan->recurrence;
    const struct op_recurrence *layer = &op->recurrence;
    size_t n = shape->key_dim;
    size_t key_head = h / (shape->n_value_heads / shape->n_key_heads);
    const float *channels = row_of(run, layer->convolved, row);
    const float *values = channels + 2 * n * shape->n_key_heads + h * shape->value_dim;
    const float *gates = row_of(run, op->in, row) + plan_n_channels(shape);
    const float *b = gates + (size_t)shape->n_value_heads * shape->value_dim;
    float *q = unit_copy(channels + key_head * n, (int)n, 1.0F / sqrtf((float)n));
    float *k = unit_copy(channels + (shape->n_key_heads + key_head) * n, (int)n, 1);
    float *out = row_of(run, op->out, row) + h * shape->value_dim;
    float pace = exact_softplus(b[shape->n_value_heads + h] + vector_of(run, layer->dt_bias)[h]);
    float decay = exact_exp(-exact_exp(vector_of(run, layer->a_log)[h]) * pace);

    for (int column = 0; column < shape->value_dim; column++, state += n) {
        for (size_t i = 0; i < n; i++)
            state[i] *= decay;

        float d = (values[column] - chain(state, k, 1, (int)n)) * exact_sigmoid(b[h]);

        for (size_t i = 0; i < n; i++)
            state[i] = fmaf(k[i], d, state[i]);
        out[column] = chain(state, q, 1, (int)n);
    }
    scale_by_norm(out, vector_of(run, layer->norm), shape->value_dim, layer->epsilon);
    for (int i = 0; i < shape->value_dim; i++)
        out[i] *= exact_silu(gates[h * shape->value_dim + i]);
    free(q);
    free(k);
}

void scalar_recur(const struct run *run, const struct op *op)
{
    const struct plan_recurrence *shape = &run->plan->recurrence;

    for (int h = 0; h < shape->n_value_heads; h++) {
        float *state = xcalloc((size_t)shape->key_dim * shape->value_dim, sizeof *state);

        for (int row = 0; row < run->n; row++)
            recur_head(state, run, op, row, h);
        free(state);
    }
}
