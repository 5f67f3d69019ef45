/* The attention of kernels/block.h over one chunk, with integers of 16 bits. As in attention.c, the
 * lanes are slots for the scores and dimensions for the outputs. Any integer times a weight of 0 is
 * 0, so all the queries of a tile go through the same slots. */
#include "kernels/cpu/attend_tile.h"
#include "kernels/cpu/vec_block.h"

enum {
    N_RUNS = EXACT_ATTEND_CHUNK / BLOCK_KEYS, /* a run is the keys whose weights share a step */
    RUN_VECS = BLOCK_KEYS / LANES,
};

/* For one query, and for each run from the tile's first on. */
struct softmax {
    float maxima[1 + LINE_FLOATS]; /* before the run; one more follows the last */
    float kept[LINE_FLOATS], steps[N_RUNS];
};

/* What a tile hands from each stage to the next. */
struct desk {
    _Alignas(LINE_BYTES) float scores[ATTEND_ROWS][EXACT_ATTEND_CHUNK];
    int16_t weights[ATTEND_ROWS][EXACT_ATTEND_CHUNK];
    float value_steps[EXACT_ATTEND_CHUNK];
    struct softmax softmax[ATTEND_ROWS];
    struct visible slots; /* that any query sees */
    int first_key, n_runs;
};

VEC_FN float value_step_of(const float *value, int dim)
{
    vec largest = vec_splat(0);
    vec broken = vec_splat(0); /* NaN if a value is not finite, whatever vec_max makes of it */

    for (int d = 0; d < dim; d += LANES) {
        vec x = vec_load_first(value + d, dim - d);

        largest = vec_max(largest, vec_abs(x));
        broken += x * 0.0F;
    }
    return vec_any_less(vec_splat(0), (vec)((bit_vec)broken & 0x40000000U))
               ? INFINITY
               : block_value_step(vec_largest(largest));
}

static void store(char *block, struct block_format format, int slot, const float *key,
                  const float *value)
{
    int16_t integers[BLOCK_MAX_HEAD];
    int16_t *values =
        (int16_t *)(block + block_key_bytes(format)) + block_value_index(format, slot);
    uint32_t *steps = (uint32_t *)(block + block_key_bytes(format)) - BLOCK_SLOTS;
    float key_step = shorts_round_run(integers, key, format.dim, BLOCK_F16_DIGITS);
    float value_step = value_step_of(value, format.dim);

    for (int d = 0; d < format.dim; d += 2)
        memcpy(block + (d / 2 * BLOCK_SLOTS + slot) * 4, integers + d, 4);
    steps[slot] = exact_bits(key_step) >> 16 | exact_bits(value_step);
    shorts_round(integers, value, format.dim, value_step, BLOCK_F16_DIGITS);
#pragma GCC unroll 8
    for (int d = 0; d < format.dim; d++)
        values[2 * d] = integers[d];
}

/* Its step, and then its integers. */
static void prepare(float *out, const float *query, int dim)
{
    int16_t integers[BLOCK_MAX_HEAD];

    out[0] = shorts_round_run(integers, query, dim, BLOCK_F16_DIGITS);
    memcpy(out + 1, integers, (dim + 1) / 2 * sizeof *out);
}

/* Leaves each dot product times its key's step, for the blocks from FIRST on. */
VEC_FN void score_blocks(struct desk *desk, const struct attend_tile *tile, int first, int n_rows,
                         int n_vecs)
{
    size_t n_pairs = (tile->format.dim + 1) / 2;
    size_t ahead = tile->cold ? block_key_bytes(tile->format) : 0;
    struct factors queries =
        factors_at(tile->queries + 1, query_floats(tile->format) * sizeof(float), n_rows);
    const char *keys[MAX_TILE_VECS];
    struct dots dots;

    UNROLLED
    for (int v = 0; v < n_vecs; v++)
        keys[v] = tile->blocks[first + v / LINE_VECS] + v % LINE_VECS * VEC_BYTES;
    dots_clear(&dots, n_rows, n_vecs);
    for (size_t i = 0; i < n_pairs; i++) {
        int_vec pairs[MAX_TILE_VECS];

        UNROLLED
        for (int v = 0; v < n_vecs; v++) {
            if (v % LINE_VECS == 0)
                prefetch(keys[v] + i * LINE_BYTES, ahead);
            pairs[v] = (int_vec)vec_load(keys[v] + i * LINE_BYTES);
        }
        dots_link_pairs(&dots, &queries, i, pairs, n_rows, n_vecs);
    }
    UNROLLED
    for (int v = 0; v < n_vecs; v++) {
        int j = first * BLOCK_SLOTS + v * LANES;
        vec steps = vec_load(keys[v] + n_pairs * LINE_BYTES);

        vec_store(desk->value_steps + j, vec_from_bf16(steps, true));
        UNROLLED
        for (int r = 0; r < n_rows; r++)
            vec_store(desk->scores[r] + j,
                      __builtin_convertvector(dots.at[r][v], vec) * vec_from_bf16(steps, false));
    }
}

VEC_FN void score_rows(int n_rows, struct desk *desk, const struct attend_tile *tile)
{
    int n_blocks = tile_vecs(n_rows, ATTEND_VECS, WIDEST_VECS) / LINE_VECS;
    int first = desk->slots.first / BLOCK_SLOTS;
    int end = (desk->slots.end + BLOCK_SLOTS - 1) / BLOCK_SLOTS;

    for (; first + n_blocks <= end; first += n_blocks)
        score_blocks(desk, tile, first, n_rows, n_blocks * LINE_VECS);
    if (n_blocks > 2 && first + 2 <= end) {
        score_blocks(desk, tile, first, n_rows, 2 * LINE_VECS);
        first += 2;
    }
    if (n_blocks > 1 && first < end)
        score_blocks(desk, tile, first, n_rows, LINE_VECS);
}

/* Finishes the scores of query Q, with -INFINITY for the keys that it does not see. */
static void find_maxima(struct desk *desk, const struct attend_tile *tile, int q)
{
    struct softmax *softmax = &desk->softmax[q];
    struct visible visible = tile->visible[q];
    float factor = tile->queries[q * query_floats(tile->format)] * tile->scale;
    float cap = tile->cap;
    vec largest = vec_splat(-FLT_MAX);

    memset(softmax->maxima, 0, sizeof softmax->maxima);
    softmax->maxima[0] = -FLT_MAX;
    for (int run = 0, j = desk->first_key; run < desk->n_runs; run++) {
        UNROLLED
        for (int v = 0; v < RUN_VECS; v++, j += LANES) {
            vec s = vec_load(desk->scores[q] + j) * factor;

            if (cap > 0.0F)
                s = vec_soft_cap(s, cap);
            s = vec_within(s, visible.first - j, visible.end - j, -INFINITY);
            largest = vec_max(largest, s);
            vec_store(desk->scores[q] + j, s);
        }
        softmax->maxima[run + 1] = vec_largest(largest);
    }
}

/* Turns the scores of query Q into weights that are yet to be rounded, and starts its partial. */
static void weigh(struct desk *desk, const struct attend_tile *tile, int q)
{
    struct softmax *softmax = &desk->softmax[q];
    struct partial *partial = partial_of(tile, q);
    struct visible visible = tile->visible[q];
    struct lanes total = {0};

    for (int run = 0; run < desk->n_runs; run += LANES)
        vec_store(softmax->kept + run, vec_exp_bounded(vec_load(softmax->maxima + run) -
                                                       vec_load(softmax->maxima + run + 1)));
    for (int run = 0, j = desk->first_key; run < desk->n_runs; run++) {
        float maximum = softmax->maxima[run + 1];
        vec e[RUN_VECS];
        vec u[RUN_VECS];
        struct lanes sum;

        UNROLLED
        for (int v = 0; v < RUN_VECS; v++, j += LANES) {
            e[v] = vec_exp_bounded(vec_load(desk->scores[q] + j) - maximum);
            u[v] = e[v] * vec_within(vec_load(desk->value_steps + j), visible.first - j,
                                     visible.end - j, 0);
            vec_store(desk->scores[q] + j, u[v]);
        }
        UNROLLED
        for (int v = 0; v < LINE_VECS; v++) {
            total.part[v] =
                vec_fma(total.part[v], vec_splat(softmax->kept[run]), e[v] + e[v + LINE_VECS]);
            sum.part[v] = u[v] + u[v + LINE_VECS];
        }
        softmax->steps[run] = block_weight_step(lanes_fold(sum));
    }
    partial->maximum = softmax->maxima[desk->n_runs];
    partial->denominator = lanes_fold(total);
    for (int d = 0; d < tile->format.dim; d += LANES)
        vec_store(partial->outputs + d, vec_splat(0));
}

static void round_weights(struct desk *desk, int q)
{
    for (int run = 0, j = desk->first_key; run < desk->n_runs; run++, j += BLOCK_KEYS)
        shorts_round(desk->weights[q] + j, desk->scores[q] + j, BLOCK_KEYS,
                     desk->softmax[q].steps[run], BLOCK_F16_DIGITS);
}

/* Adds the slots of block I that any query sees, to the dot products from dimension D on. */
VEC_FN void link_values(struct dots *dots, const struct desk *desk, const struct attend_tile *tile,
                        int i, size_t d, int n_rows, int n_vecs)
{
    int n_slots = desk->slots.end - i * BLOCK_SLOTS;

    if (n_slots <= 0 || i < desk->slots.first / BLOCK_SLOTS)
        return;

    struct factors weights = {0};
    const char *row = tile->blocks[i] + block_key_bytes(tile->format) + 4 * d;
    const char *ahead = block_ahead(tile, i) + 4 * d * (BLOCK_SLOTS / 2);
    size_t row_bytes = 4 * (size_t)tile->format.dim;
    size_t n_pairs = n_slots < BLOCK_SLOTS ? (n_slots + 1) / 2 : BLOCK_SLOTS / 2;

    UNROLLED
    for (int r = 0; r < n_rows; r++)
        weights.row[r] = (const char *)(desk->weights[r] + i * BLOCK_SLOTS);
    for (size_t pair = 0; pair < n_pairs; pair++, row += row_bytes, ahead += n_vecs * VEC_BYTES) {
        int_vec pairs[MAX_TILE_VECS];

        UNROLLED
        for (int v = 0; v < n_vecs; v++) {
            if (v % LINE_VECS == 0)
                prefetch(ahead, v * VEC_BYTES);
            pairs[v] = (int_vec)vec_load(row + v * VEC_BYTES);
        }
        dots_link_pairs(dots, &weights, pair, pairs, n_rows, n_vecs);
    }
}

VEC_FN void mix_columns(const struct desk *desk, const struct attend_tile *tile, int run, size_t d,
                        int n_rows, int n_vecs)
{
    int first = (desk->first_key + run * BLOCK_KEYS) / BLOCK_SLOTS;
    struct dots dots;

    dots_clear(&dots, n_rows, n_vecs);
#pragma GCC unroll 1
    for (int i = first; i < first + BLOCK_KEYS / BLOCK_SLOTS; i++)
        link_values(&dots, desk, tile, i, d, n_rows, n_vecs);
    UNROLLED
    for (int r = 0; r < n_rows; r++) {
        float *out = partial_of(tile, r)->outputs + d;
        float kept = desk->softmax[r].kept[run];
        vec step = vec_splat(desk->softmax[r].steps[run]);

        UNROLLED
        for (int v = 0; v < n_vecs; v++, out += LANES)
            vec_store(out, vec_fma(__builtin_convertvector(dots.at[r][v], vec), step,
                                   vec_load(out) * kept));
    }
}

VEC_FN void mix_rows(int n_rows, const struct desk *desk, const struct attend_tile *shared)
{
    const struct attend_tile tile = *shared; /* which no store of an output can change */
    int n_vecs = tile_vecs(n_rows, ATTEND_VECS, WIDEST_VECS);

    for (int run = 0; run < desk->n_runs; run++) {
        int d = 0;

        for (; d + n_vecs * LANES <= tile.format.dim; d += n_vecs * LANES)
            mix_columns(desk, &tile, run, d, n_rows, n_vecs);
        for (; d < tile.format.dim; d += LANES)
            mix_columns(desk, &tile, run, d, n_rows, 1);
    }
}

static void score(struct desk *desk, const struct attend_tile *tile)
{
    WITH_CONSTANT(tile->n_queries, ATTEND_ROWS, score_rows, desk, tile)
}

static void mix(const struct desk *desk, const struct attend_tile *tile)
{
    WITH_CONSTANT(tile->n_queries, ATTEND_ROWS, mix_rows, desk, tile)
}

/* Each stage takes all the queries in turn, so that none waits for the stage before. */
static void attend(const struct attend_tile *tile)
{
    struct desk desk;

    desk.slots = (struct visible){tile->visible[0].first, tile->visible[tile->n_queries - 1].end};
    if (desk.slots.first >= desk.slots.end)
        return;
    desk.first_key = desk.slots.first / BLOCK_KEYS * BLOCK_KEYS;
    desk.n_runs = (desk.slots.end - desk.first_key + BLOCK_KEYS - 1) / BLOCK_KEYS;
    score(&desk, tile);
    for (int q = 0; q < tile->n_queries; q++)
        find_maxima(&desk, tile, q);
    for (int q = 0; q < tile->n_queries; q++)
        weigh(&desk, tile, q);
    for (int q = 0; q < tile->n_queries; q++)
        round_weights(&desk, q);
    mix(&desk, tile);
    fetch_rest(tile);
}

const struct chunk_kernels OF_UNIT(block_attention) = {store, prepare, ATTEND_ROWS, attend};
