/* The operations in which a token meets those before it: attention, and the gated DeltaNet. */
#include "kernels/block.h"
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

/* OUT ends in the head's step. */
static void store_head(float *out, const float *head, int dim, bool is_value,
                       const struct backend_options *options)
{
    if (backend_rounds_attention(options)) {
        out[dim] = is_value ? block_round_values(out, head, dim)
                            : block_round_run(out, head, dim, BLOCK_F16_DIGITS);
        return;
    }
    for (int d = 0; d < dim; d++)
        out[d] = options->kv_dtype == DTYPE_F16 ? exact_from_f16(exact_to_f16(head[d])) : head[d];
}

void scalar_store(const struct run *run, const struct op *op, int row)
{
    const struct op_attention *attention = &op->attention;
    const struct plan_cache *cache = &run->plan->caches[attention->cache];
    size_t dim = cache->head_dim;
    size_t n_queries = attention->n_heads * dim;
    size_t n_kv_heads = attention->borrows ? 0 : cache->n_kv_heads;
    float *in = row_of(run, op->in, row);
    float *stored = run->caches[attention->cache] + 2 * n_kv_heads * (dim + 1) * row;

    for (size_t i = 0; i < n_queries + n_kv_heads * dim; i += dim)
        prepare_head(in + i, i < n_queries ? attention->query_norm : attention->key_norm, run,
                     attention, row);
    for (size_t i = 0; attention->query_period && i < n_queries; i++)
        in[i] *= exact_query_factor(row, attention->query_period, attention->query_growth);
    for (size_t h = 0; h < 2 * n_kv_heads; h++)
        store_head(stored + h * (dim + 1), in + n_queries + h * dim, (int)dim, h >= n_kv_heads,
                   run->options);
}

/* The keys of one chunk, of which a query sees those from `first` up to `end`, and its results. */
struct chunk {
    const float *keys, *values;
    size_t dim, stride;
    int first, end;
    float scores[EXACT_ATTEND_CHUNK];
    float maximum, total, *outputs;
};

static void score_chunk(struct chunk *chunk, const float *query, const float *query_step,
                        const struct op_attention *attention)
{
    for (int j = chunk->first; j < chunk->end; j++) {
        const float *key = chunk->keys + j * chunk->stride;
        float dot = chain(query, key, 1, (int)chunk->dim);
        float s = query_step ? block_score(dot, key[chunk->dim], *query_step, attention->scale)
                             : dot * attention->scale;

        chunk->scores[j] = attention->cap > 0 ? exact_soft_cap(s, attention->cap) : s;
    }
}

static void mix_exactly(struct chunk *chunk)
{
    float e[EXACT_ATTEND_CHUNK] = {0};
    int first = chunk->first;

    for (int j = first; j < chunk->end; j++)
        chunk->maximum = fmaxf(chunk->maximum, chunk->scores[j]);
    for (int j = first; j < chunk->end; j++)
        e[j] = exact_exp(chunk->scores[j] - chunk->maximum);
    chunk->total = lane_sum(e, chunk->end, false);
    for (size_t d = 0; d < chunk->dim; d++)
        chunk->outputs[d] = chain(e + first, chunk->values + first * chunk->stride + d,
                                  chunk->stride, chunk->end - first);
}

/* The keys from FIRST up to END are the visible ones among some BLOCK_KEYS. */
static void mix_block(struct chunk *chunk, float lanes[EXACT_LANES], int first, int end)
{
    float e[BLOCK_KEYS] = {0};
    float u[BLOCK_KEYS] = {0};
    float before = chunk->maximum;

    for (int j = first; j < end; j++)
        chunk->maximum = fmaxf(chunk->maximum, chunk->scores[j]);
    for (int j = first; j < end; j++) {
        e[j % BLOCK_KEYS] = exact_exp(chunk->scores[j] - chunk->maximum);
        u[j % BLOCK_KEYS] = e[j % BLOCK_KEYS] * chunk->values[j * chunk->stride + chunk->dim];
    }

    float kept = exact_exp(before - chunk->maximum);
    float step = block_weight_step(lane_sum(u, BLOCK_KEYS, false));

    for (int i = 0; i < EXACT_LANES; i++)
        lanes[i] = fmaf(lanes[i], kept, e[i] + e[i + EXACT_LANES]);
    for (int i = 0; i < BLOCK_KEYS; i++)
        u[i] = block_round(u[i], 1.0F / step, BLOCK_F16_DIGITS);
    for (size_t d = 0; d < chunk->dim; d++) {
        float dot = chain(u + first % BLOCK_KEYS, chunk->values + first * chunk->stride + d,
                          chunk->stride, end - first);

        chunk->outputs[d] = block_fold(chunk->outputs[d] * kept, dot, step);
    }
}

static void mix_in_blocks(struct chunk *chunk)
{
    float lanes[EXACT_LANES] = {0};

    memset(chunk->outputs, 0, chunk->dim * sizeof(float));
    for (int j = chunk->first, end; j < chunk->end; j = end) {
        end = (int)size_min(size_round_up(j + 1, BLOCK_KEYS), chunk->end);
        mix_block(chunk, lanes, j, end);
    }
    chunk->total = exact_fold_lanes(lanes);
}

static void attend_head(const struct run *run, const struct op *op, int row, size_t h)
{
    const struct op_attention *attention = &op->attention;
    const struct plan_cache *cache = &run->plan->caches[attention->cache];
    bool rounds = backend_rounds_attention(run->options);
    size_t dim = cache->head_dim;
    struct chunk chunk = {.dim = dim,
                          .stride = 2 * (dim + 1) * cache->n_kv_heads,
                          .outputs = xcalloc(dim, sizeof(float))};
    float *query = xmemdup(row_of(run, op->in, row) + h * dim, dim * sizeof *query);
    float query_step = rounds ? block_round_run(query, query, (int)dim, BLOCK_F16_DIGITS) : 1;
    const float *keys =
        run->caches[attention->cache] + h / (attention->n_heads / cache->n_kv_heads) * (dim + 1);
    float *out = memset(row_of(run, op->out, row) + h * dim, 0, dim * sizeof *out);
    float maximum = -INFINITY;
    float total = 0;

    for (int j = cache->window && row >= cache->window ? row - cache->window + 1 : 0; j <= row;
         j += chunk.end - chunk.first) {
        float kept;
        float added;

        chunk.first = j % EXACT_ATTEND_CHUNK;
        chunk.end = (int)size_min(EXACT_ATTEND_CHUNK, row + 1 - j + chunk.first);
        chunk.keys = keys + (j - chunk.first) * chunk.stride;
        chunk.values = chunk.keys + chunk.stride / 2;
        chunk.maximum = rounds ? -FLT_MAX : -INFINITY;
        score_chunk(&chunk, query, rounds ? &query_step : NULL, attention);
        (rounds ? mix_in_blocks : mix_exactly)(&chunk);
        exact_chunk_weights(&kept, &added, &maximum, chunk.maximum);
        total = exact_chunk_fold(total, kept, chunk.total, added);
        for (size_t d = 0; d < dim; d++)
            out[d] = exact_chunk_fold(out[d], kept, chunk.outputs[d], added);
    }
    if (attention->sinks != PLAN_NONE)
        total += exact_exp(vector_of(run, attention->sinks)[h] - maximum);
    for (size_t d = 0; d < dim; d++)
        out[d] /= total;
    free(query);
    free(chunk.outputs);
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
