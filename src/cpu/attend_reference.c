/* Attention as src/plan/plan.h words it: one query at a time, with no vectors, tiles or bundles. */
#include "cpu/machine.h"

struct query {
    const struct cache *cache;
    const struct op_attention *attention;
    const struct place *place;
    const float *values;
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

/* Dimension D of the key or the VALUE at POSITION. */
static inline float cached(const struct query *query, size_t position, size_t d, bool value)
{
    struct block_format format = query->cache->format;
    const char *block = query->blocks[position / PAGE_TOKENS % CHUNK_BLOCKS];
    size_t slot = position % PAGE_TOKENS;
    size_t at = value ? (BLOCK_SLOTS + slot) * format.dim + d : d * BLOCK_SLOTS + slot;

    return format.half ? exact_from_f16(((const uint16_t *)block)[at]) : ((const float *)block)[at];
}

/* Fills WEIGHTS for the keys from FIRST up to END, and returns the maximum of their scores. */
static float weigh_chunk(float *weights, const struct query *query, int first, int end)
{
    float maximum = -INFINITY;

    for (int j = first; j < end; j++) {
        float score = 0;

        for (int d = 0; d < query->cache->format.dim; d++)
            score = fmaf(query->values[d], cached(query, j, d, false), score);
        score *= query->attention->scale;
        if (query->attention->cap > 0.0F)
            score = exact_soft_cap(score, query->attention->cap);
        weights[j - first] = score;
        maximum = score > maximum ? score : maximum;
    }
    for (int j = first; j < end; j++)
        weights[j - first] = exact_exp(weights[j - first] - maximum);
    return maximum;
}

static void attend_query(float *out, struct query *query)
{
    int dim = query->cache->format.dim;
    int position = query->place->position;
    float maximum = -INFINITY;
    float denominator = 0;

    memset(out, 0, dim * sizeof *out);
    for (int first = cache_first_visible(query->cache, position), end; first <= position;
         first = end) {
        float weights[EXACT_ATTEND_CHUNK];
        float lanes[EXACT_LANES] = {0};
        float kept;
        float added;

        end = (int)size_min(size_round_up(first + 1, EXACT_ATTEND_CHUNK), position + 1);
        find_blocks(query, first, end);
        exact_chunk_weights(&kept, &added, &maximum, weigh_chunk(weights, query, first, end));
        for (int j = first; j < end; j++)
            lanes[j % EXACT_LANES] += weights[j - first];
        denominator = exact_chunk_fold(denominator, kept, exact_fold_lanes(lanes), added);
        for (int d = 0; d < dim; d++) {
            float sum = 0;

            for (int j = first; j < end; j++)
                sum = fmaf(weights[j - first], cached(query, j, d, true), sum);
            out[d] = exact_chunk_fold(out[d], kept, sum, added);
        }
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

    (void)thread;
    for (int head = 0; head < attention->n_heads; head++)
        attend_query(out + head * dim,
                     &(struct query){cache, attention, &machine->places[row], in + head * dim,
                                     sinks ? sinks + head : NULL,
                                     head / (attention->n_heads / cache->n_kv_heads)});
    for (size_t i = 0; attention->gated && i < attention->n_heads * dim; i++)
        out[i] *= exact_sigmoid(in[first_gate(attention, cache) + i]);
}

void run_attend_reference(const struct machine *machine, const struct op *op)
{
    for_each_row(machine, op, machine->batch->n_rows,
                 (size_t)machine->buffers[op->out].width * EXACT_ATTEND_CHUNK, attend_row);
}
