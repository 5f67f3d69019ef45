/* The kernels whose results are the CPU's, bit for bit; src/plan/plan.h says what each computes.
 * `tensor` numerics run them too, matrix products and attention aside.
 *
 * NAME_launch gives the geometry for steps of up to N rows, spans or picks; a field named max_rows
 * must hold that N. A shape is too large if it asks for more than MAX_SHARED_BYTES, or passes a
 * MAX_ constant below. A pointer named n_rows leads to the step's count of rows or of picks. An
 * absent vector is NULL. */
#ifndef ALIGN_KERNELS_CUDA_EXACT_ARGS_H
#define ALIGN_KERNELS_CUDA_EXACT_ARGS_H

#include "kernels/cuda/args.h"
#include "kernels/math.h"

enum {
    MAX_TAPS = 8,        /* of a convolution, whose inputs stay in registers */
    MAX_KEY_DIM = 128,   /* of a recurrence: a column of the state stays in registers */
    MAX_VALUE_DIM = 256, /* and has a thread of its own */
};

enum {
    ROW_THREADS = 256
};

/* Block x takes a row, and a thread four of its columns. */
static inline struct launch columns_launch(int pitch, int n)
{
    int n_blocks = ceil_div(pitch, 4 * ROW_THREADS);
    struct launch launch = {{n, n_blocks, 1}, padded(ceil_div(pitch, 4 * n_blocks), WARP), 0};

    return launch;
}

struct embed_args {
    struct gpu_matrix out;
    struct gpu_matrix table, positions; /* of any format; positions.values may be NULL */
    const struct step_row *rows;
    const int32_t *n_rows;
};

static inline struct launch embed_launch(const struct embed_args *a, int n)
{
    return columns_launch(a->out.pitch, n);
}

struct norm_args {
    struct gpu_matrix out; /* f32, bf16 or int8 */
    struct gpu_matrix in;
    const float *weight, *bias; /* padded with zeros to the pitch */
    const int32_t *n_rows;
    float epsilon;
    int32_t centred;
};

/* Shared memory holds the row, the weights, and the mean and the factor. */
static inline struct launch norm_launch(const struct norm_args *a, int n)
{
    struct launch launch = columns_launch(a->in.pitch, n);

    launch.blocks[1] = 1;
    launch.shared_bytes = (2 * a->in.pitch + 4) * (int)sizeof(float);
    return launch;
}

/* One kernel for each format of weights but int8. */
struct matmul_args {
    struct gpu_matrix out, in, weights;
    const float *bias; /* padded with zeros to out's pitch */
    const int32_t *n_rows;
    int32_t max_rows, accumulate;
};

enum {
    MATMUL_THREADS = 256,
    MATMUL_SKEW_BYTES = 16, /* after each output's weights, so that lanes read different banks */
};

/* A thread sums `outputs` times `rows` results, and `across` threads share their rows. A stage
 * holds `stage_bytes` of each output's weights, and the rows' values for the same k. */
struct matmul_tile {
    int outputs, rows, across, stage_bytes, n_stages;
};

/* Few rows wait for their chains, and need many blocks and long stages. More rows wait for shared
 * memory, and need each value that a thread reads to serve several sums. */
enum {
    MATMUL_FEW_ROWS = 16,
    MATMUL_SOME_ROWS = 128
};
#define MATMUL_TILE_FEW 1, 1, 32, 256, 5
#define MATMUL_TILE_SOME 4, 2, 8, 128, 3
#define MATMUL_TILE_MANY 4, 8, 32, 128, 2

static inline struct launch matmul_launch(const struct matmul_args *a, int n)
{
    const struct matmul_tile tiles[] = {{MATMUL_TILE_FEW}, {MATMUL_TILE_SOME}, {MATMUL_TILE_MANY}};
    struct matmul_tile tile = tiles[(n > MATMUL_FEW_ROWS) + (n > MATMUL_SOME_ROWS)];
    int n_outputs = tile.outputs * tile.across;
    int n_rows = tile.rows * MATMUL_THREADS / tile.across;
    int row_bytes = tile.stage_bytes / format_bytes(a->weights.format) * (int)sizeof(float);
    struct launch launch = {
        {ceil_div(n, n_rows), ceil_div(a->out.width, n_outputs), 1},
        MATMUL_THREADS,
        tile.n_stages * (n_outputs * (tile.stage_bytes + MATMUL_SKEW_BYTES) + n_rows * row_bytes)};

    return launch;
}

/* Leaves the normed and rotated queries in place in `in`. */
struct store_args {
    struct gpu_matrix in;
    struct cache cache;
    const struct step_row *rows;
    const int32_t *pages;
    const int32_t *n_rows;
    const struct rotation *rotations; /* [row][n_rotary / 2] */
    const float *query_norm, *key_norm;
    float epsilon;
    int32_t n_heads, n_rotary;
};

enum {
    STORE_WARPS = 4,
    STORE_THREADS = STORE_WARPS * WARP
};

/* A warp takes a query head, or a key head and its value, into shared memory. */
static inline struct launch store_launch(const struct store_args *a, int n)
{
    struct launch launch = {{n, ceil_div(a->n_heads + a->cache.n_kv_heads, STORE_WARPS), 1},
                            STORE_THREADS,
                            STORE_WARPS * 2 * a->cache.head_pitch * (int)sizeof(float)};

    return launch;
}

/* For `attend`, for `attend_fold`, which follows it where attend_is_split, and for the plain
 * `attend_reference`. */
struct attend_args {
    struct gpu_matrix out, in;
    struct cache cache;
    const struct step_row *rows;
    const int32_t *pages;
    const int32_t *n_rows;
    float *partials; /* attend_partials_bytes, which all layers may share */
    float scale;
    int32_t n_heads, window, gated;
    int32_t max_rows, max_positions;
};

enum {
    ATTEND_HEADS = 4,       /* query heads of one group that share a block, and so each key read */
    ATTEND_SPLIT_ROWS = 16, /* so few rows fill the card only if blocks divide their chunks too */
    ATTEND_MAX_SPLITS = 32,
};

/* What a chunk's softmax leaves beside its outputs. */
struct attend_chunk_sums {
    float maximum, total;
};

/* In shared memory, before f32 [queries, outputs][ATTEND_HEADS][head_pitch]. */
struct attend_shared {
    size_t key_offsets[EXACT_ATTEND_CHUNK];
    float weights[ATTEND_HEADS][EXACT_ATTEND_CHUNK];
    struct attend_chunk_sums running[ATTEND_HEADS];
    float kept[ATTEND_HEADS], added[ATTEND_HEADS];
};

SHARED_FN int attend_max_chunks(const struct attend_args *a)
{
    return (a->max_positions - 1) / EXACT_ATTEND_CHUNK + 1;
}

SHARED_FN int attend_is_split(const struct attend_args *a)
{
    return a->max_rows <= ATTEND_SPLIT_ROWS && attend_max_chunks(a) > 1;
}

/* f32 [row][head][chunk][head_pitch + 2]: the outputs, then the chunk's sums. Whatever max_rows. */
static inline size_t attend_partials_bytes(const struct attend_args *a)
{
    return (size_t)ATTEND_SPLIT_ROWS * a->n_heads * attend_max_chunks(a) *
           (a->cache.head_pitch + 2) * sizeof(float);
}

static inline struct launch attend_launch(const struct attend_args *a, int n)
{
    int n_parts = ceil_div(a->n_heads / a->cache.n_kv_heads, ATTEND_HEADS);
    int n_splits = attend_is_split(a) ? attend_max_chunks(a) : 1;
    struct launch launch = {{n, a->cache.n_kv_heads * n_parts,
                             n_splits < ATTEND_MAX_SPLITS ? n_splits : ATTEND_MAX_SPLITS},
                            EXACT_ATTEND_CHUNK,
                            (int)(sizeof(struct attend_shared) +
                                  sizeof(float) * 2 * ATTEND_HEADS * a->cache.head_pitch)};

    return launch;
}

/* A thread takes one output. */
static inline struct launch attend_fold_launch(const struct attend_args *a, int n)
{
    struct launch launch = {{n, ceil_div(a->out.width, 4 * WARP), 1}, 4 * WARP, 0};

    return launch;
}

/* A warp takes a head, with one chunk's scores in shared memory. */
static inline struct launch attend_reference_launch(const struct attend_args *a, int n)
{
    struct launch launch = {{n, a->n_heads, 1}, WARP, EXACT_ATTEND_CHUNK * (int)sizeof(float)};

    return launch;
}

struct activate_args {
    struct gpu_matrix out; /* f32, bf16 or int8 */
    struct gpu_matrix in;
    const int32_t *n_rows;
    int32_t gated; /* gated SiLU, or else GELU */
};

static inline struct launch activate_launch(const struct activate_args *a, int n)
{
    return columns_launch(a->out.pitch, n);
}

struct convolve_args {
    struct gpu_matrix out, in;
    float *states;      /* this layer's [n_taps - 1][channel] in slot 0 */
    size_t state_pitch; /* floats from one slot to the next */
    const float *taps;
    const struct step_span *spans;
    const int32_t *n_spans;
    int32_t n_taps;
};

/* A thread takes one channel of one span. */
static inline struct launch convolve_launch(const struct convolve_args *a, int n)
{
    struct launch launch = {{n, ceil_div(a->out.width, 2 * WARP), 1}, 2 * WARP, 0};

    return launch;
}

struct recur_args {
    struct gpu_matrix out, in, convolved;
    float *states; /* this layer's [n_value_heads][key_dim][value_dim] in slot 0 */
    size_t state_pitch;
    const float *a_log, *dt_bias, *norm;
    const struct step_span *spans;
    const int32_t *n_spans;
    float epsilon;
    int32_t n_key_heads, n_value_heads, key_dim, value_dim;
};

enum {
    RECUR_TOKENS = 16
}; /* that a block prepares at a time */

struct recur_shared {
    float queries[RECUR_TOKENS][MAX_KEY_DIM], keys[RECUR_TOKENS][MAX_KEY_DIM];
    float values[RECUR_TOKENS][MAX_VALUE_DIM]; /* each gives way to its output */
    float beta[RECUR_TOKENS], decay[RECUR_TOKENS];
};

/* A block takes one value head of one span. */
static inline struct launch recur_launch(const struct recur_args *a, int n)
{
    struct launch launch = {
        {n, a->n_value_heads, 1}, padded(a->value_dim, WARP), (int)sizeof(struct recur_shared)};

    return launch;
}

struct gather_args {
    struct gpu_matrix out, in;
    const struct step_pick *picks;
    const int32_t *n_picks;
};

static inline struct launch gather_launch(const struct gather_args *a, int n)
{
    return columns_launch(a->out.pitch, n);
}

struct pick_args {
    struct step_token *results; /* [pick] */
    struct step_token *tops;
    struct gpu_matrix logits; /* left as they are */
    float *scratch;           /* [pick][logits.pitch] */
    const struct step_pick *picks;
    const struct step_adjustment *adjustments;
    const int32_t *n_picks;
};

enum {
    PICK_MAX_THREADS = 1024,
    PICK_DIGIT_BITS = 12,
    PICK_BINS = 1 << PICK_DIGIT_BITS
};

/* In shared memory, before an f32 sum for each EXACT_LOGIT_CHUNK ids. */
struct pick_shared {
    uint32_t low[PICK_BINS], high[PICK_BINS]; /* the halves of a 64-bit histogram */
    uint64_t of_warp[PICK_MAX_THREADS / WARP];
    uint64_t limit, tied;
    uint32_t digit, n_listed;
};

/* A block takes a pick. Its threads, a power of two, divide the bins evenly. */
static inline struct launch pick_launch(const struct pick_args *a, int n)
{
    int n_chunks = ceil_div(a->logits.width, EXACT_LOGIT_CHUNK);
    struct launch launch = {
        {n, 1, 1}, 2 * WARP, (int)(sizeof(struct pick_shared) + n_chunks * sizeof(float))};

    while (launch.threads < PICK_MAX_THREADS && 32 * launch.threads < a->logits.width)
        launch.threads *= 2;
    return launch;
}

#endif
