/* Attention under `tensor`: queries and weights in f16, and the card's own estimate of exp. */
#include "kernels/cuda/flash.h"

/* Raises *MAXIMUM to at least OTHER. Returns what to take from exponents: never -INFINITY. */
DEVICE_FN float softmax_raise(float *maximum, float other)
{
    *maximum = fmaxf(*maximum, other);
    return *maximum == -INFINITY ? 0.0F : *maximum;
}

/* Folds a segment's softmax into the running one, and gives exact_chunk_fold's weights. */
DEVICE_FN void softmax_fold(float *kept, float *added, struct softmax *running,
                            struct softmax segment)
{
    float before = running->maximum;
    float base = softmax_raise(&running->maximum, segment.maximum);

    *kept = approximate_exp2(before - base);
    *added = approximate_exp2(segment.maximum - base);
    running->total = exact_chunk_fold(running->total, *kept, segment.total, *added);
}

DEVICE_FN float4 fold_partials(const struct attend_args &a, int first, int n_partials, int column)
{
    int head = column / a.cache.head_dim;
    struct softmax running = {-INFINITY, 0.0F};
    float4 sum = make_float4(0.0F, 0.0F, 0.0F, 0.0F);

#pragma unroll 4
    for (int i = 0; i < n_partials; i++) {
        size_t heads = (size_t)(first + i) * a.n_heads;
        float4 part = *(const float4 *)(a.sums + heads * a.cache.head_dim + column);
        float kept, added;

        softmax_fold(&kept, &added, &running, a.softmaxes[heads + head]);
        sum = make_float4(exact_chunk_fold(sum.x, kept, part.x, added),
                          exact_chunk_fold(sum.y, kept, part.y, added),
                          exact_chunk_fold(sum.z, kept, part.z, added),
                          exact_chunk_fold(sum.w, kept, part.w, added));
    }

    if (a.scores.sinks)
        running.total += approximate_exp2(a.scores.sinks[head] * EXACT_LOG2E - running.maximum);

    float inverse = 1.0F / running.total;

    return make_float4(sum.x * inverse, sum.y * inverse, sum.z * inverse, sum.w * inverse);
}

template <int DIM> struct tensor_segment {
    using tiling = flash<DIM, false>;
    static constexpr int VALUE_DIM = tiling::VALUE_DIM, VALUE_LINE = tiling::VALUE_LINE;

    flash_result<DIM> result; /* A total is the lane's own part. */

    DEVICE_FN void clear(tensor_segment *own)
    {
        flash_clear(&own->result, -INFINITY);
    }

    /* Rounds the warp's 16 queries to f16. */
    DEVICE_FN void load_queries(char *lines, const struct attend_args &a,
                                const struct flash_task &task)
    {
        const int across = DIM / 4;

#pragma unroll 16
        for (int i = own_lane(); i < 16 * across; i += WARP) {
            int index = own_warp() * 16 + i / across;
            struct tile_query query = tile_find_query(a, task.tile, task.kv_head, index);
            int dim = i % across * 4;
            float4 q = make_float4(0.0F, 0.0F, 0.0F, 0.0F);

            if (index < task.tile.n_rows * task.group && dim < a.cache.head_dim)
                q = *(const float4 *)(matrix_row(a.in, query.row) + query.head * a.cache.head_dim +
                                      dim);
            *(uint2 *)(lines + i / across * tiling::KEY_LINE + 2 * dim) =
                make_uint2(pack_f16(q.x, q.y), pack_f16(q.z, q.w));
        }
    }

    /* Turns the scores of the lane's query Q into weights. It sees the block's keys FIRST to LAST.
     */
    DEVICE_FN void weigh(float scores[FLASH_KEYS / 8][4], flash_result<DIM> *result, int q,
                         int first, int last, float scale)
    {
        struct softmax *softmax = &result->softmax[q];
        float before = softmax->maximum;
        float largest = -INFINITY;

#pragma unroll
        for (int i = 0; i < FLASH_KEYS / 4; i++) {
            int key = i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2;
            float *s = &scores[i / 2][2 * q + i % 2];

            *s = key >= first && key <= last ? *s * scale : -INFINITY;
            largest = fmaxf(largest, *s);
        }
        largest = fmaxf(largest, __shfl_xor_sync(ALL_LANES, largest, 1));
        largest = fmaxf(largest, __shfl_xor_sync(ALL_LANES, largest, 2));

        float base = softmax_raise(&softmax->maximum, largest);
        float kept = approximate_exp2(before - base);

        softmax->total *= kept;
#pragma unroll
        for (int i = 0; i < FLASH_KEYS / 4; i++) {
            float *s = &scores[i / 2][2 * q + i % 2];

            *s = approximate_exp2(*s - base);
            softmax->total += *s;
        }
#pragma unroll
        for (int i = 0; i < VALUE_DIM / 4; i++)
            result->sums[i / 2][2 * q + i % 2] *= kept;
    }

    DEVICE_FN void add_values(flash_result<DIM> *result, float weights[FLASH_KEYS / 8][4],
                              const char *values)
    {
        int lane = own_lane();

        values += lane % 16 * VALUE_LINE + lane / 16 * 16;
#pragma unroll
        for (int n = 0; n < FLASH_KEYS / 8; n += 2) {
            uint32_t p[4], v[4];

#pragma unroll
            for (int i = 0; i < 4; i++)
                p[i] = pack_f16(weights[n + i / 2][i % 2 * 2], weights[n + i / 2][i % 2 * 2 + 1]);
#pragma unroll
            for (int d = 0; d < VALUE_DIM / 8; d += 2) {
                load_matrices_transposed(v, values + 8 * n * VALUE_LINE + 16 * d);
                mma_f16(result->sums[d], p, v[0], v[1]);
                mma_f16(result->sums[d + 1], p, v[2], v[3]);
            }
        }
    }

    DEVICE_FN void add_block(tensor_segment *own, const char *queries, const char *stage, int block,
                             const int positions[2], const struct attend_args &a)
    {
        float scores[FLASH_KEYS / 8][4] = {};
        float scale = a.scores.scale;

        tiling::score(scores, queries, stage);
        if (a.scores.cap > 0.0F) {
#pragma unroll
            for (int i = 0; i < FLASH_KEYS / 2; i++)
                scores[i / 4][i % 4] = approximate_tanh(scores[i / 4][i % 4] * a.scale_over_cap);
            scale = a.scores.cap;
        }
#pragma unroll
        for (int q = 0; q < 2; q++)
            weigh(scores, &own->result, q,
                  first_visible_key(positions[q], a.cache.window) - block * FLASH_KEYS,
                  positions[q] - block * FLASH_KEYS, scale * EXACT_LOG2E);
        add_values(&own->result, scores, stage + tiling::VALUES);
    }

    DEVICE_FN void end(flash_result<DIM> *running, tensor_segment *own)
    {
#pragma unroll
        for (int q = 0; q < 2; q++) {
            struct softmax softmax = own->result.softmax[q];
            float kept, added;

            softmax.total += __shfl_xor_sync(ALL_LANES, softmax.total, 1);
            softmax.total += __shfl_xor_sync(ALL_LANES, softmax.total, 2);
            softmax_fold(&kept, &added, &running->softmax[q], softmax);
            flash_fold(running, kept, own->result, added, q);
        }
        clear(own);
    }
};

KERNEL(FLASH_THREADS, 3) flash_64(const struct attend_args a)
{
    flash<64, false>::run<tensor_segment<64>, fold_partials>(a);
}

KERNEL(FLASH_THREADS, 2) flash_128(const struct attend_args a)
{
    flash<128, false>::run<tensor_segment<128>, fold_partials>(a);
}

KERNEL(FLASH_THREADS, 2) flash_256(const struct attend_args a)
{
    flash<256, false>::run<tensor_segment<256>, fold_partials>(a);
}

KERNEL(ROW_THREADS, 1) flash_finish(const struct attend_args a)
{
    tile_finish_rows<fold_partials>(a);
}
