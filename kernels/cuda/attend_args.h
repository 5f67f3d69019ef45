/* Attention: `attend` on CUDA cores, with the CPU's bits, and flash_* on tensor cores.
 *
 * Both start their softmax afresh at each segment of keys, and fold the segments in ascending
 * order. So the host may cut a row's keys between any two segments, and hand each piece to another
 * tile, without changing a bit. A tile leaves a partial result for each of its rows. */
#ifndef ALIGN_KERNELS_CUDA_ATTEND_ARGS_H
#define ALIGN_KERNELS_CUDA_ATTEND_ARGS_H

#include "kernels/cuda/exact_args.h"

enum {
    SEGMENT_KEYS = EXACT_ATTEND_CHUNK
};

/* Rows against a range of segments whose pages they all have: neighbouring rows of one span, or
 * rows of sequences with a common prefix. Folding is not associative, so only a row's first partial
 * result may cover several segments. */
struct step_tile {
    int32_t first_member, n_rows;         /* in the step's list of members, which are rows */
    int32_t first_position, end_position; /* those of the rows lie between these */
    struct step_tables tables;            /* of the row at first_position */
    int32_t first_segment, end_segment;
    int32_t partial; /* counted from each row's first_partial */
};

/* A softmax so far: the largest score, on tensor cores as a power of two, and the sum of the
 * weights. The sum is 0 if no key was seen. */
struct softmax {
    float maximum, total;
};

/* What a layer does to the products of queries and keys. */
struct attend_scores {
    const float *sinks;
    float scale, cap; /* a cap of 0 is none */
};

struct attend_args {
    struct gpu_matrix out; /* any format of matrix_put4; f32 for attend_reference */
    struct gpu_matrix in;
    struct cache cache;        /* on tensor cores f16, with head_dim equal to head_pitch */
    float *sums;               /* [partial][head][head_dim] */
    struct softmax *softmaxes; /* [partial][head] */

    /* [row][kv_head], all 0 between kernels. With these, the last block to leave a partial result
     * for a row also writes `out`. With NULL, attend_finish or flash_finish has to follow. */
    int32_t *arrivals;

    const struct step_counts *counts;
    const struct step_tile *tiles;
    const int32_t *members;
    const struct step_row *rows;
    const int32_t *pages;
    struct attend_scores scores;
    float scale_over_cap;
    int32_t n_heads, gated;
    int32_t block_queries; /* of `attend` */
};

enum {
    ATTEND_QUERIES = 32, /* the most that share a block, and so each key that it reads */
    ATTEND_QUERY_STEP = 4
};

/* In shared memory, before f32 weights[block_queries][SEGMENT_KEYS] and then
 * queries[block_queries][head_pitch]. */
struct attend_shared {
    size_t key_offsets[SEGMENT_KEYS];
    size_t partials[ATTEND_QUERIES];
    struct softmax running[ATTEND_QUERIES];
    float kept[ATTEND_QUERIES], added[ATTEND_QUERIES];
    int32_t positions[ATTEND_QUERIES];
};

/* For tiles of up to TILE_ROWS rows. Sets a->block_queries. */
static inline struct launch attend_launch(struct attend_args *a, int n_tiles, int tile_rows)
{
    int n_queries = tile_rows * (a->n_heads / a->cache.n_kv_heads);
    int query_bytes = (SEGMENT_KEYS + a->cache.head_pitch) * (int)sizeof(float);
    int n = n_queries < ATTEND_QUERIES ? padded(n_queries, ATTEND_QUERY_STEP) : ATTEND_QUERIES;

    while (n > ATTEND_QUERY_STEP &&
           (int)sizeof(struct attend_shared) + n * query_bytes > MAX_SHARED_BYTES)
        n -= ATTEND_QUERY_STEP;
    a->block_queries = n;

    struct launch launch = {{n_tiles * a->cache.n_kv_heads, ceil_div(n_queries, n), 1},
                            SEGMENT_KEYS,
                            (int)sizeof(struct attend_shared) + n * query_bytes};

    return launch;
}

/* A warp takes a head of a row, with one segment's scores in shared memory. It uses no tiles. */
static inline struct launch attend_reference_launch(const struct attend_args *a, int n)
{
    struct launch launch = {{n, a->n_heads, 1}, WARP, SEGMENT_KEYS * (int)sizeof(float)};

    return launch;
}

/* Within a segment, a query meets its keys in blocks of FLASH_KEYS absolute positions, under a
 * running softmax. */
enum {
    FLASH_KEYS = 32,
    FLASH_QUERIES = 64, /* of a thread block: its tokens times the heads of one group */
    FLASH_THREADS = 128,
    FLASH_STEP_BYTES = FLASH_KEYS / PAGE_SLOTS * sizeof(struct page_steps),
    FLASH_MAX_DIM = 256,
    FLASH_MAX_VALUE_DIM = 128 /* wider heads share their values out among thread blocks */
};

#define FLASH_VALUE_DIM(dim) ((dim) < FLASH_MAX_VALUE_DIM ? (dim) : FLASH_MAX_VALUE_DIM)
#define FLASH_STAGES(dim) ((dim) > FLASH_MAX_VALUE_DIM ? 2 : 4)
#define FLASH_LINE_BYTES(dim) (2 * (dim) + TILE_PAD_BYTES)

/* For kernel flash_DIM, which takes heads of up to DIM. */
static inline struct launch flash_launch(int dim, int n_kv_heads, int n_tiles)
{
    int stage = FLASH_KEYS * (FLASH_LINE_BYTES(dim) + FLASH_LINE_BYTES(FLASH_VALUE_DIM(dim)));
    struct launch launch = {
        {n_tiles * n_kv_heads, dim / FLASH_VALUE_DIM(dim), 1},
        FLASH_THREADS,
        FLASH_QUERIES * FLASH_LINE_BYTES(dim) + FLASH_STAGES(dim) * stage,
    };

    return launch;
}

#define ATTEND_KERNELS(X)                                                                          \
    X(attend, attend_args)                                                                         \
    X(attend_finish, attend_args)                                                                  \
    X(attend_reference, attend_args)                                                               \
    X(flash_64, attend_args)                                                                       \
    X(flash_128, attend_args)                                                                      \
    X(flash_256, attend_args)                                                                      \
    X(flash_finish, attend_args)

#endif
