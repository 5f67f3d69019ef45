/* The kernels whose results are the CPU's, bit for bit; src/plan/plan.h says what each computes.
 * `tensor` numerics run them too.
 *
 * NAME_launch gives the geometry for steps of up to N rows, spans or picks.
 * A shape is too large if it asks for more than MAX_SHARED_BYTES, or passes a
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
    ROW_THREADS = 256,
    WARP_COLUMNS = 4 * WARP /* that a warp writes at once */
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

/* norm_rows takes whole rows, and norm_runs the other cases. */
struct norm_args {
    struct gpu_matrix out; /* f32, or for norm_rows also bf16 or int8 */
    struct gpu_matrix in;
    const float *weight, *bias; /* padded with zeros to the pitch */
    const int32_t *n_rows;
    float epsilon;
    int32_t centred;
    int32_t first, length, n_runs;
};

/* For the weights, and for N rows with the mean and the factor of each. */
SHARED_FN int norm_shared_bytes(const struct norm_args *a, int n)
{
    return (a->in.pitch + n * (a->in.pitch + 4)) * (int)sizeof(float);
}

static inline struct launch norm_launch(const struct norm_args *a, int n)
{
    struct launch launch = columns_launch(a->in.pitch, n);

    launch.blocks[1] = 1;
    launch.shared_bytes = norm_shared_bytes(a, 1);
    return launch;
}

enum {
    NORM_WARPS = 4
};

/* A warp takes a run. */
static inline struct launch norm_runs_launch(const struct norm_args *a, int n)
{
    struct launch launch = {{n, ceil_div(a->n_runs, NORM_WARPS), 1}, NORM_WARPS * WARP, 0};

    return launch;
}

/* As enum mix_kind. */
enum gpu_mix {
    GPU_MIX_SCALE,
    GPU_MIX_ADD,
    GPU_MIX_TIMES,
    GPU_MIX_GATE,
    GPU_MIX_CAP,
    GPU_MIX_PUT
};

struct mix_args {
    struct gpu_matrix out, in;
    const float *gain, *bias;
    const int32_t *n_rows;
    float scalar;
    int32_t kind, first;
};

SHARED_FN int mix_width(const struct mix_args *a)
{
    return a->kind == GPU_MIX_PUT ? a->in.width : a->out.width;
}

static inline struct launch mix_launch(const struct mix_args *a, int n)
{
    return columns_launch(mix_width(a), n);
}

/* Leaves the normed, rotated and scaled queries in place in `in`. */
struct store_args {
    struct gpu_matrix in;
    struct cache cache;
    const struct step_row *rows;
    const int32_t *pages;
    const int32_t *n_rows;
    const struct rotation *rotations; /* [row][n_rotary / 2] */
    const float *query_norm, *key_norm;
    float epsilon, query_growth;
    int32_t n_heads, n_rotary, query_period;
    int32_t n_stored; /* the cache's KV heads, or 0 if it is borrowed */
};

enum {
    STORE_WARPS = 4,
    STORE_THREADS = STORE_WARPS * WARP
};

static inline int store_shared_bytes(const struct store_args *a, int n_warps)
{
    return n_warps * 2 * a->cache.head_pitch * (int)sizeof(float);
}

/* A warp takes a query head, or a key head and its value, into shared memory. */
static inline struct launch store_launch(const struct store_args *a, int n)
{
    struct launch launch = {{n, ceil_div(a->n_heads + a->n_stored, STORE_WARPS), 1},
                            STORE_THREADS,
                            store_shared_bytes(a, STORE_WARPS)};

    return launch;
}

/* As enum function. */
enum gpu_function {
    GPU_SILU,
    GPU_GELU,
    GPU_GELU_ERF,
    GPU_CLAMPED
};

struct activate_args {
    struct gpu_matrix out; /* f32, bf16 or int8 */
    struct gpu_matrix in;
    const int32_t *n_rows;
    int32_t function, gated;
    float slope, limit;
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
    struct step_result *results; /* [pick] */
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
    float told;
    float mu; /* mirostat's state */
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
