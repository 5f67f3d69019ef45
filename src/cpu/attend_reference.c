/* Attention as src/plan/plan.h and kernels/block.h word it: one query at a time, with no vectors,
 * tiles or bundles. */
#include "cpu/machine.h"

struct query {
    const struct cache *cache;
    const struct op_attention *attention;
    const struct place *place;
    const float *values;
    float step;        /* of those, if they are rounded */
    const float *sink; /* or NULL */
    int kv_head;
    const char *blocks[CHUNK_BLOCKS]; /* of the chunk that it is at */
};

static void find_blocks(struct query *query, int first, int end)
{
    for (int page = first / PAGE_TOKENS; page * PAGE_TOKENS < end; page++)
        query->blocks[page % CHUNK_BLOCKS] = cache_block(
            query->cache, cache_pages(query->cache, query->place->span)[page], query->kv_head);
}

static const char *block_at(const struct query *query, size_t position)
{
    return query->blocks[position / PAGE_TOKENS % CHUNK_BLOCKS];
}

/* Dimension D of the key or the VALUE at POSITION: its integer, if it is rounded. */
static inline float cached(const struct query *query, size_t position, size_t d, bool value)
{
    struct block_format format = query->cache->format;
    const char *part = block_at(query, position) + (value ? block_key_bytes(format) : 0);
    size_t slot = position % PAGE_TOKENS;
    size_t at = value ? slot * format.dim + d : d * BLOCK_SLOTS + slot;

    if (format.rounded)
        return ((const int16_t *)part)[value ? block_value_index(format, slot) + 2 * d
                                             : (d / 2 * BLOCK_SLOTS + slot) * 2 + d % 2];
    return format.half ? exact_from_f16(((const uint16_t *)part)[at]) : ((const float *)part)[at];
}

static float cached_step(const struct query *query, size_t position, bool value)
{
    const char *end = block_at(query, position) + block_key_bytes(query->cache->format);
    uint32_t steps = ((const uint32_t *)end - BLOCK_SLOTS)[position % PAGE_TOKENS];

    return exact_from_bf16((uint16_t)(value ? steps >> 16 : steps));
}

/* Fills SCORES for the keys from FIRST up to END, and returns the greatest of those and MAXIMUM. */
static float score_keys(float *scores, const struct query *query, int first, int end, float maximum)
{
    float scale = query->attention->scale;

    for (int j = first; j < end; j++) {
        float score = 0;

        for (int d = 0; d < query->cache->format.dim; d++)
            score = fmaf(query->values[d], cached(query, j, d, false), score);
        score = query->cache->format.rounded
                    ? block_score(score, cached_step(query, j, false), query->step, scale)
                    : score * scale;
        if (query->attention->cap > 0.0F)
            score = exact_soft_cap(score, query->attention->cap);
        scores[j - first] = score;
        maximum = score > maximum ? score : maximum;
    }
    return maximum;
}

/* The chain of WEIGHTS and dimension D of the values from FIRST up to END. */
static float mix_values(const float *weights, const struct query *query, int first, int end, int d)
{
    float sum = 0;

    for (int j = first; j < end; j++)
        sum = fmaf(weights[j - first], cached(query, j, d, true), sum);
    return sum;
}

/* These two take keys of one chunk, from FIRST up to END. They add to the chunk's LANES, which
 * start at 0, and set the rest of CHUNK. */
static void attend_exactly(struct partial *chunk, float *lanes, const struct query *query,
                           int first, int end)
{
    float weights[EXACT_ATTEND_CHUNK];

    chunk->maximum = score_keys(weights, query, first, end, -INFINITY);
    for (int j = first; j < end; j++) {
        weights[j - first] = exact_exp(weights[j - first] - chunk->maximum);
        lanes[j % EXACT_LANES] += weights[j - first];
    }
    for (int d = 0; d < query->cache->format.dim; d++)
        chunk->outputs[d] = mix_values(weights, query, first, end, d);
}

static void attend_rounded(struct partial *chunk, float *lanes, const struct query *query,
                           int first, int end)
{
    chunk->maximum = -FLT_MAX;
    memset(chunk->outputs, 0, query->cache->format.dim * sizeof(float));
    for (int next; first < end; first = next) {
        float weights[BLOCK_KEYS];
        float added[EXACT_LANES] = {0};
        float total[EXACT_LANES] = {0};
        float before = chunk->maximum;

        next = (int)size_min(size_round_up(first + 1, BLOCK_KEYS), end);
        chunk->maximum = score_keys(weights, query, first, next, before);
        for (int j = first; j < next; j++) {
            float e = exact_exp(weights[j - first] - chunk->maximum);

            weights[j - first] = e * cached_step(query, j, true);
            added[j % EXACT_LANES] += e;
            total[j % EXACT_LANES] += weights[j - first];
        }

        float kept = exact_exp(before - chunk->maximum);
        float step = block_weight_step(exact_fold_lanes(total));

        for (int i = 0; i < EXACT_LANES; i++)
            lanes[i] = fmaf(lanes[i], kept, added[i]);
        for (int i = 0; i < next - first; i++)
            weights[i] = block_round(weights[i], 1.0F / step, BLOCK_F16_DIGITS);
        for (int d = 0; d < query->cache->format.dim; d++)
            chunk->outputs[d] = block_fold(chunk->outputs[d] * kept,
                                           mix_values(weights, query, first, next, d), step);
    }
}

/* CHUNK is scratch. */
static void attend_query(float *out, struct query *query, struct partial *chunk)
{
    int dim = query->cache->format.dim;
    int position = query->place->position;
    float maximum = -INFINITY;
    float denominator = 0;

    memset(out, 0, dim * sizeof *out);
    for (int first = cache_first_visible(query->cache, position), end; first <= position;
         first = end) {
        float lanes[EXACT_LANES] = {0};
        float kept;
        float added;

        end = (int)size_min(size_round_up(first + 1, EXACT_ATTEND_CHUNK), position + 1);
        find_blocks(query, first, end);
        (query->cache->format.rounded ? attend_rounded : attend_exactly)(chunk, lanes, query, first,
                                                                         end);
        exact_chunk_weights(&kept, &added, &maximum, chunk->maximum);
        denominator = exact_chunk_fold(denominator, kept, exact_fold_lanes(lanes), added);
        for (int d = 0; d < dim; d++)
            out[d] = exact_chunk_fold(out[d], kept, chunk->outputs[d], added);
    }
    if (query->sink)
        denominator = exact_add_sink(denominator, maximum, *query->sink);
    for (int d = 0; d < dim; d++)
        out[d] /= denominator;
}

static void attend_row(const struct machine *machine, const struct op *op, int row, int thread)
{
    const struct op_attention *attention = &op->attention;
    const struct cache *cache = &machine->caches[attention->cache];
    size_t dim = cache->format.dim;
    const float *sinks = weights_vector(&machine->weights, attention->sinks);
    const float *in = row_of(machine, op->in, row);
    float *out = row_of(machine, op->out, row);
    struct partial *chunk = scratch_of(machine, thread); /* the paged kernels need more */

    for (int head = 0; head < attention->n_heads; head++) {
        float *values = memcpy(chunk->outputs + dim, in + head * dim, dim * sizeof *in);
        float step =
            cache->format.rounded ? block_round_run(values, values, (int)dim, BLOCK_F16_DIGITS) : 1;

        attend_query(out + head * dim,
                     &(struct query){cache, attention, &machine->places[row], values, step,
                                     sinks ? sinks + head : NULL,
                                     head / (attention->n_heads / cache->n_kv_heads)},
                     chunk);
    }
    for (size_t i = 0; attention->gated && i < attention->n_heads * dim; i++)
        out[i] *= exact_sigmoid(in[first_gate(attention, cache) + i]);
}

void run_attend_reference(const struct machine *machine, const struct op *op)
{
    for_each_row(machine, op, machine->batch->n_rows,
                 (size_t)machine->buffers[op->out].width * EXACT_ATTEND_CHUNK, attend_row);
}
