/* Exact attention. A block takes up to ATTEND_QUERIES queries of a tile and one KV head, a segment
 * at a time: a thread scores a key for all of them, a warp makes a query's weights, and a thread
 * sums two outputs of one query or of several. */
#include "kernels/cuda/attend.h"

enum {
    ATTEND_SUMMED = 8 /* queries that share a thread's values, where a block has more than these */
};

/* The weight of a key that the query does not see. It adds nothing, and no exp gives it. */
#define UNSEEN_BITS 0x80000000U

struct attend_block {
    const struct step_tile *tile;
    struct attend_shared *shared;
    float *weights, *queries;
    int kv_head, n_queries;
};

DEVICE_FN struct attend_block attend_find_block(const struct attend_args &a)
{
    struct attend_block b;

    b.tile = &a.tiles[blockIdx.x / a.cache.n_kv_heads];
    b.shared = (struct attend_shared *)dynamic_shared();
    b.weights = (float *)(b.shared + 1);
    b.queries = b.weights + a.block_queries * SEGMENT_KEYS;
    b.kv_head = (int)blockIdx.x % a.cache.n_kv_heads;
    b.n_queries =
        min(b.tile->n_rows * (a.n_heads / a.cache.n_kv_heads) - (int)blockIdx.y * a.block_queries,
            a.block_queries);
    return b;
}

/* A warp fetches query Q, and clears its partial result. */
DEVICE_FN void attend_begin_query(const struct attend_args &a, const struct attend_block &b, int q)
{
    struct tile_query query =
        tile_find_query(a, *b.tile, b.kv_head, (int)blockIdx.y * a.block_queries + q);
    const float *from = matrix_row(a.in, query.row) + query.head * a.cache.head_dim;
    size_t partial = tile_partial(a, *b.tile, query);

    for (int d = own_lane(); d < a.cache.head_pitch; d += WARP) {
        bool inside = q < b.n_queries && d < a.cache.head_dim;

        b.queries[q * a.cache.head_pitch + d] = inside ? from[d] : 0.0F;
        if (inside)
            a.sums[partial * a.cache.head_dim + d] = 0.0F;
    }
    if (own_lane() == 0) {
        b.shared->partials[q] = partial;
        b.shared->positions[q] = a.rows[query.row].position;
        b.shared->running[q] = {-INFINITY, 0.0F};
    }
}

/* Widens N keys or values of the cache, which fill a Word. */
template <int FORMAT, int N, class Word> DEVICE_FN void attend_load(float out[N], const char *from)
{
    Word word = __ldca((const Word *)from);

    widen_run<FORMAT, N>(out, &word);
}

/* The block has at most MOST queries. */
template <int FORMAT, int MOST>
DEVICE_FN void attend_score(const struct attend_args &a, const struct attend_block &b,
                            size_t offset)
{
    constexpr int RUN = FORMAT == FORMAT_F32 ? 4 : 8;
    const char *key = (const char *)a.cache.pages + offset * format_bytes(FORMAT);
    float sums[MOST] = {};

#pragma unroll(MOST > ATTEND_SUMMED ? 1 : 2)
    for (int d = 0; d < a.cache.head_pitch; d += RUN) {
        float k[RUN];

        attend_load<FORMAT, RUN, uint4>(k, key + d * format_bytes(FORMAT));
#pragma unroll
        for (int q = 0; q < MOST; q++) {
            if (q >= ATTEND_QUERY_STEP && q - q % ATTEND_QUERY_STEP >= b.n_queries)
                continue;
#pragma unroll
            for (int i = 0; i < RUN; i += 4) {
                float x[4];

                widen_run<FORMAT_F32, 4>(x, b.queries + q * a.cache.head_pitch + d + i);
                for (int j = 0; j < 4; j++)
                    sums[q] = fmaf(x[j], k[i + j], sums[q]);
            }
        }
    }
    b.shared->key_offsets[threadIdx.x] = offset;
#pragma unroll
    for (int q = 0; q < MOST; q++)
        if (q < b.n_queries)
            b.weights[q * SEGMENT_KEYS + threadIdx.x] = sums[q];
}

/* One warp turns a query's products into weights. A NaN is no maximum, but spoils the total. */
DEVICE_FN struct softmax attend_weigh(const struct attend_args &a, float *scores,
                                      struct key_range keys)
{
    float maximum = -INFINITY;

    for (int j = keys.first + own_lane(); j < keys.end; j += WARP) {
        scores[j] = attend_scaled(a, scores[j]);
        maximum = scores[j] > maximum ? scores[j] : maximum;
    }
    maximum = from_ordered(__reduce_max_sync(ALL_LANES, to_ordered(maximum)));
    __syncwarp();
    for (int j = own_lane(); j < SEGMENT_KEYS; j += WARP)
        scores[j] = j >= keys.first && j < keys.end ? exact_exp(scores[j] - maximum)
                                                    : exact_from_bits(UNSEEN_BITS);
    __syncwarp();
    return {maximum, lane_sum(scores, keys.end)};
}

/* Leaves `added` below 0 if the query saw no key. Only a row's first partial result folds. */
DEVICE_FN void attend_keep_softmax(const struct attend_block &b, int q, struct softmax segment)
{
    struct attend_shared &s = *b.shared;

    s.added[q] = segment.total == 0.0F ? -1.0F : 1.0F;
    if (b.tile->partial > 0) {
        s.running[q] = segment;
    } else if (segment.total != 0.0F) {
        exact_chunk_weights(&s.kept[q], &s.added[q], &s.running[q].maximum, segment.maximum);
        s.running[q].total =
            exact_chunk_fold(s.running[q].total, s.kept[q], segment.total, s.added[q]);
    }
}

DEVICE_FN void attend_keep_sum(const struct attend_args &a, const struct attend_block &b, int q,
                               int d, float sum)
{
    const struct attend_shared &s = *b.shared;

    if (q >= b.n_queries || d >= a.cache.head_dim || s.added[q] < 0.0F)
        return;

    float *out = a.sums + s.partials[q] * a.cache.head_dim + d;

    *out = b.tile->partial > 0 ? sum : exact_chunk_fold(*out, s.kept[q], sum, s.added[q]);
}

/* Outputs D and D + 1 of the N queries from FIRST on. */
template <int FORMAT, int N>
DEVICE_FN void attend_sum_values(const struct attend_args &a, const struct attend_block &b,
                                 int first, int d, struct key_range keys)
{
    const char *values =
        (const char *)a.cache.pages + (PAGE_SLOTS * a.cache.head_pitch + d) * format_bytes(FORMAT);
    float sums[N][2] = {};

#pragma unroll(N > 1 ? 4 : 16)
    for (int j = keys.first; j < keys.end; j++) {
        const char *from = values + b.shared->key_offsets[j] * format_bytes(FORMAT);
        float v[2];

        if constexpr (FORMAT == FORMAT_F32)
            attend_load<FORMAT, 2, uint2>(v, from);
        else
            attend_load<FORMAT, 2, uint32_t>(v, from);
#pragma unroll
        for (int i = 0; i < N; i++) {
            float weight = b.weights[min(first + i, b.n_queries - 1) * SEGMENT_KEYS + j];

            if (exact_bits(weight) != UNSEEN_BITS) {
                sums[i][0] = fmaf(weight, v[0], sums[i][0]);
                sums[i][1] = fmaf(weight, v[1], sums[i][1]);
            }
        }
    }
#pragma unroll
    for (int i = 0; i < 2 * N; i++)
        attend_keep_sum(a, b, first + i / 2, d + i % 2, sums[i / 2][i % 2]);
}

template <int FORMAT, int MOST>
DEVICE_FN void attend_segment(const struct attend_args &a, const struct attend_block &b,
                              int segment)
{
    constexpr int N = MOST > ATTEND_SUMMED ? ATTEND_SUMMED : 1;
    struct key_range keys = attend_within(tile_keys(a, *b.tile), segment);
    int j = (int)threadIdx.x, n_pairs = a.cache.head_pitch / 2;

    if (j >= keys.first && j < keys.end)
        attend_score<FORMAT, MOST>(
            a, b, attend_key_offset(a, b.tile->tables, b.kv_head, segment * SEGMENT_KEYS + j));
    __syncthreads();
    for (int q = own_warp(); q < b.n_queries; q += count_warps()) {
        struct softmax softmax =
            attend_weigh(a, b.weights + q * SEGMENT_KEYS,
                         attend_within(attend_visible(a, b.shared->positions[q]), segment));

        if (own_lane() == 0)
            attend_keep_softmax(b, q, softmax);
    }
    __syncthreads();
    for (int i = j; i < ceil_div(b.n_queries, N) * n_pairs; i += (int)blockDim.x)
        attend_sum_values<FORMAT, N>(a, b, i / n_pairs * N, i % n_pairs * 2, keys);
    __syncthreads();
}

template <int FORMAT>
DEVICE_FN void attend_segments(const struct attend_args &a, const struct attend_block &b)
{
    struct key_range keys = tile_keys(a, *b.tile);

    for (int q = own_warp(); q < padded(b.n_queries, ATTEND_QUERY_STEP); q += count_warps())
        attend_begin_query(a, b, q);
    __syncthreads();
    for (int segment = keys.first / SEGMENT_KEYS; segment * SEGMENT_KEYS < keys.end; segment++) {
        if (b.n_queries <= ATTEND_SUMMED)
            attend_segment<FORMAT, ATTEND_SUMMED>(a, b, segment);
        else
            attend_segment<FORMAT, ATTEND_QUERIES>(a, b, segment);
    }
    if ((int)threadIdx.x < b.n_queries)
        a.softmaxes[b.shared->partials[threadIdx.x]] = b.shared->running[threadIdx.x];
}

KERNEL(SEGMENT_KEYS, 2) attend(const struct attend_args a)
{
    kernel_begin();
    if ((int)blockIdx.x >= a.counts->n_tiles * a.cache.n_kv_heads)
        return;

    struct attend_block b = attend_find_block(a);

    if (b.n_queries > 0 && a.cache.format == FORMAT_F16)
        attend_segments<FORMAT_F16>(a, b);
    else if (b.n_queries > 0)
        attend_segments<FORMAT_F32>(a, b);
    tile_finish<attend_fold>(a, *b.tile, b.kv_head);
}

KERNEL(ROW_THREADS, 1) attend_finish(const struct attend_args a)
{
    tile_finish_rows<attend_fold>(a);
}
