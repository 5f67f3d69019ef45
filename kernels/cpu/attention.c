/* Attention over one chunk. For the scores the lanes are a block's slots, and for the outputs a
 * head's dimensions, so both are tiles of chains, as in a matrix product. */
#include "kernels/cpu/attend_tile.h"
#include "kernels/cpu/vec_math.h"

static void store(char *block, struct block_format format, int slot, const float *key,
                  const float *value)
{
    int dim = format.dim;

    if (!format.half) {
        for (int d = 0; d < dim; d++)
            ((float *)block)[d * BLOCK_SLOTS + slot] = key[d];
        memcpy((float *)block + (BLOCK_SLOTS + slot) * dim, value, dim * sizeof *value);
        return;
    }

    uint16_t *keys = (uint16_t *)block + slot;
    uint16_t *values = (uint16_t *)block + (BLOCK_SLOTS + slot) * dim;
    int d = 0;

    for (; d + LANES <= dim; d += LANES) {
        uint16_t halves[LANES];

        vec_store_f16(values + d, vec_load(value + d));
        vec_store_f16(halves, vec_load(key + d));
        UNROLLED
        for (int i = 0; i < LANES; i++)
            keys[(d + i) * BLOCK_SLOTS] = halves[i];
    }
    for (; d < dim; d++) {
        values[d] = exact_to_f16(value[d]);
        keys[d * BLOCK_SLOTS] = exact_to_f16(key[d]);
    }
}

static void prepare(float *out, const float *query, int dim)
{
    memcpy(out, query, dim * sizeof *out);
}

VEC_FN vec load_cached(const char *from, size_t index, bool half)
{
    return half ? vec_load_f16(from + index * 2) : vec_load(from + index * 4);
}

/* The unscaled scores of the blocks from FIRST on. */
VEC_FN void score_blocks(float *scores, const struct attend_tile *tile, int first, int n_rows,
                         int n_vecs, bool half)
{
    size_t dim = tile->format.dim;
    size_t row_bytes = half ? 2 * BLOCK_SLOTS : 4 * BLOCK_SLOTS;
    size_t ahead = tile->cold ? dim * row_bytes : 0;
    struct factors queries =
        factors_at(tile->queries, query_floats(tile->format) * sizeof(float), n_rows);
    const char *keys[MAX_TILE_VECS];
    struct sums sums;

    UNROLLED
    for (int b = 0; b < n_vecs / LINE_VECS; b++)
        keys[b] = tile->blocks[first + b];
    sums_clear(&sums, n_rows, n_vecs);
    for (size_t d = 0; d < dim; d++) {
        vec y[MAX_TILE_VECS];

        UNROLLED
        for (int v = 0; v < n_vecs; v++) {
            const char *row = keys[v / LINE_VECS] + d * row_bytes;

            if (v % LINE_VECS == 0)
                prefetch(row, ahead);
            y[v] = load_cached(row, v % LINE_VECS * LANES, half);
        }
        sums_link(&sums, &queries, d, y, n_rows, n_vecs);
    }
    sums_store(scores + first * BLOCK_SLOTS, EXACT_ATTEND_CHUNK, &sums, n_rows, n_vecs);
}

VEC_FN void score_rows(int n_rows, float *scores, const struct attend_tile *tile, bool half)
{
    int n_blocks = tile_vecs(n_rows, ATTEND_VECS, WIDEST_VECS) / LINE_VECS;
    int first = tile->visible[0].first / BLOCK_SLOTS;
    int end = (tile->visible[n_rows - 1].end + BLOCK_SLOTS - 1) / BLOCK_SLOTS;

    for (; first + n_blocks <= end; first += n_blocks)
        score_blocks(scores, tile, first, n_rows, n_blocks * LINE_VECS, half);
    if (n_blocks > 2 && first + 2 <= end) {
        score_blocks(scores, tile, first, n_rows, 2 * LINE_VECS, half);
        first += 2;
    }
    if (n_blocks > 1 && first < end)
        score_blocks(scores, tile, first, n_rows, LINE_VECS, half);
}

static void score(float *scores, const struct attend_tile *tile)
{
    if (tile->format.half)
        WITH_CONSTANT(tile->n_queries, ATTEND_ROWS, score_rows, scores, tile, true)
    else
        WITH_CONSTANT(tile->n_queries, ATTEND_ROWS, score_rows, scores, tile, false)
}

/* Turns a query's visible scores into weights, and clears its outputs. */
static void weigh(struct partial *partial, float *scores, struct visible visible,
                  const struct attend_tile *tile)
{
    float scale = tile->scale;
    float cap = tile->cap;
    int dim = tile->format.dim;
    int start = visible.first / EXACT_LANES * EXACT_LANES;
    int end = (visible.end + EXACT_LANES - 1) / EXACT_LANES * EXACT_LANES;
    vec largest = vec_splat(-INFINITY);
    struct lanes lanes = {0};

    for (int j = start; j < end; j += LANES) {
        vec s = vec_load(scores + j) * scale;

        if (cap > 0.0F)
            s = vec_soft_cap(s, cap);
        s = vec_within(s, visible.first - j, visible.end - j, -INFINITY);
        largest = vec_max(largest, s);
        vec_store(scores + j, s);
    }

    float maximum = vec_largest(largest);

    for (int j = start; j < end; j += EXACT_LANES) {
        UNROLLED
        for (int v = 0; v < LINE_VECS; v++) {
            vec weights = vec_exp_bounded(vec_load(scores + j + v * LANES) - maximum);

            lanes.part[v] += weights;
            vec_store(scores + j + v * LANES, weights);
        }
    }
    partial->maximum = maximum;
    partial->denominator = lanes_fold(lanes);
    for (int d = 0; d < dim; d += LANES)
        vec_store(partial->outputs + d, vec_splat(0));
}

/* Some queries that see the same slots. */
struct mix {
    const struct attend_tile *tile;
    int first_query;
    struct visible slots;
    const float *weights; /* of the first query */
};

/* Goes on with the chains of the outputs from dimension D on. */
VEC_FN void mix_columns(const struct mix *mix, size_t d, int n_rows, int n_vecs, bool half)
{
    const struct attend_tile *tile = mix->tile;
    float *outputs = partial_of(tile, mix->first_query)->outputs + d;
    size_t stride = tile->partial_bytes / sizeof(float);
    size_t size = half ? 2 : 4;
    size_t row_bytes = tile->format.dim * size;
    size_t step_bytes = n_vecs * LANES * size;
    struct factors weights = factors_at(mix->weights, EXACT_ATTEND_CHUNK * sizeof(float), n_rows);
    struct sums sums;

    sums_load(&sums, outputs, stride, n_rows, n_vecs);
    for (size_t j = mix->slots.first, end = mix->slots.end; j < end;) {
        size_t i = j / BLOCK_SLOTS;
        size_t block_end = (i + 1) * BLOCK_SLOTS < end ? (i + 1) * BLOCK_SLOTS : end;
        const char *row = tile->blocks[i] + (BLOCK_SLOTS + j % BLOCK_SLOTS) * row_bytes + d * size;
        const char *ahead = block_ahead(tile, (int)i) + d * size * BLOCK_SLOTS;

        for (; j < block_end; j++, row += row_bytes, ahead += step_bytes) {
            vec y[MAX_TILE_VECS];

            UNROLLED
            for (int v = 0; v < n_vecs; v++) {
                if (v * LANES * size % LINE_BYTES == 0)
                    prefetch(ahead, v * LANES * size);
                y[v] = load_cached(row, v * LANES, half);
            }
            sums_link(&sums, &weights, j, y, n_rows, n_vecs);
        }
    }
    sums_store(outputs, stride, &sums, n_rows, n_vecs);
}

VEC_FN void mix_rows(int n_rows, const struct mix *mix, bool half)
{
    int n_vecs = tile_vecs(n_rows, ATTEND_VECS, WIDEST_VECS);
    int dim = mix->tile->format.dim;
    int d = 0;

    for (; d + n_vecs * LANES <= dim; d += n_vecs * LANES)
        mix_columns(mix, d, n_rows, n_vecs, half);
    for (; d < dim; d += LANES)
        mix_columns(mix, d, n_rows, 1, half);
}

static void mix_values(const struct mix *mix, int n_queries)
{
    if (mix->tile->format.half)
        WITH_CONSTANT(n_queries, ATTEND_ROWS, mix_rows, mix, true)
    else
        WITH_CONSTANT(n_queries, ATTEND_ROWS, mix_rows, mix, false)
}

/* A weight of 0 would not hide a value that is not finite, so a query never touches a slot that it
 * cannot see. The slots are cut into runs; those who see a run are neighbours in the tile. */
static void mix_runs(const struct attend_tile *tile, const float *weights)
{
    const struct visible *visible = tile->visible;
    struct mix mix = {.tile = tile};
    int first = 0;
    int end = 0;

    for (int j = visible[0].first; j < visible[tile->n_queries - 1].end; j = mix.slots.end) {
        while (visible[first].end <= j)
            first++;
        while (end < tile->n_queries && visible[end].first <= j)
            end++;
        mix.slots = (struct visible){j, visible[first].end};
        if (end < tile->n_queries && visible[end].first < mix.slots.end)
            mix.slots.end = visible[end].first;
        mix.first_query = first;
        mix.weights = weights + first * EXACT_ATTEND_CHUNK;
        mix_values(&mix, end - first);
    }
}

static void attend(const struct attend_tile *tile)
{
    _Alignas(LINE_BYTES) float scores[ATTEND_ROWS * EXACT_ATTEND_CHUNK];

    if (tile->visible[0].first >= tile->visible[tile->n_queries - 1].end)
        return;
    score(scores, tile);
    for (int q = 0; q < tile->n_queries; q++)
        if (tile->visible[q].first < tile->visible[q].end)
            weigh(partial_of(tile, q), scores + q * EXACT_ATTEND_CHUNK, tile->visible[q], tile);
    mix_runs(tile, scores);
    fetch_rest(tile);
}

static void fold(struct partial *running, const struct partial *chunk, int dim)
{
    float kept;
    float added;

    exact_chunk_weights(&kept, &added, &running->maximum, chunk->maximum);
    running->denominator = exact_chunk_fold(running->denominator, kept, chunk->denominator, added);
    for (int d = 0; d < dim; d += LANES)
        vec_store(running->outputs + d, vec_fma(vec_load(running->outputs + d), vec_splat(kept),
                                                vec_load(chunk->outputs + d) * added));
}

static void finish(float *out, const struct partial *running, int dim)
{
    for (int d = 0; d < dim; d += LANES)
        vec_store_first(out + d, vec_load(running->outputs + d) / running->denominator, dim - d);
}

const struct attention_kernels OF_SET(attention) = {
    {store, prepare, ATTEND_ROWS, attend}, fold, finish};
