/* Attention as src/plan/plan.h words it, for checking the others. A warp takes one head of one
 * row, and keeps its running sums in the output. */
#include "kernels/cuda/attend.h"

DEVICE_FN float reference_cached(const struct cache &cache, size_t at)
{
    return cache.format == FORMAT_F16 ? widen_f16(((const uint16_t *)cache.pages)[at])
                                      : ((const float *)cache.pages)[at];
}

/* Leaves the weights of KEYS in shared memory, with zeros before them. */
DEVICE_FN struct softmax reference_weigh(float *weights, const struct attend_args &a, int kv_head,
                                         int start, struct key_range keys)
{
    const float *query = matrix_row(a.in, (int)blockIdx.x) + blockIdx.y * a.cache.head_dim;
    float maximum = -INFINITY;

    for (int j = keys.first + own_lane(); j < keys.end; j += WARP) {
        size_t key = attend_key_offset(a, a.rows[blockIdx.x].tables, kv_head, start + j);
        float sum = 0.0F;

        for (int d = 0; d < a.cache.head_dim; d++)
            sum = fmaf(query[d], reference_cached(a.cache, key + d), sum);
        weights[j] = attend_scaled(a, sum);
    }
    __syncwarp();
    for (int j = keys.first; j < keys.end; j++)
        maximum = weights[j] > maximum ? weights[j] : maximum;
    __syncwarp();
    for (int j = own_lane(); j < keys.end; j += WARP)
        weights[j] = j < keys.first ? 0.0F : exact_exp(weights[j] - maximum);
    __syncwarp();
    return {maximum, lane_sum(weights, keys.end)};
}

KERNEL(WARP, 1) attend_reference(const struct attend_args a)
{
    kernel_begin();

    int row = (int)blockIdx.x;

    if (row >= a.counts->n_rows)
        return;

    float *weights = (float *)dynamic_shared();
    int first_column = (int)blockIdx.y * a.cache.head_dim;
    int kv_head = (int)blockIdx.y / (a.n_heads / a.cache.n_kv_heads);
    float *sums = matrix_row(a.out, row) + first_column;
    struct key_range visible = attend_visible(a, a.rows[row].position);
    struct softmax running = {-INFINITY, 0.0F};

    for (int d = own_lane(); d < a.cache.head_dim; d += WARP)
        sums[d] = 0.0F;
    for (int chunk = visible.first / EXACT_ATTEND_CHUNK; chunk * EXACT_ATTEND_CHUNK < visible.end;
         chunk++) {
        int start = chunk * EXACT_ATTEND_CHUNK;
        struct key_range keys = attend_within(visible, chunk);
        struct softmax own = reference_weigh(weights, a, kv_head, start, keys);
        float kept, added;

        exact_chunk_weights(&kept, &added, &running.maximum, own.maximum);
        running.total = exact_chunk_fold(running.total, kept, own.total, added);
        for (int d = own_lane(); d < a.cache.head_dim; d += WARP) {
            float sum = 0.0F;

            for (int j = keys.first; j < keys.end; j++) {
                size_t value = attend_key_offset(a, a.rows[row].tables, kv_head, start + j) +
                               PAGE_SLOTS * a.cache.head_pitch;

                sum = fmaf(weights[j], reference_cached(a.cache, value + d), sum);
            }
            sums[d] = exact_chunk_fold(sums[d], kept, sum, added);
        }
        __syncwarp();
    }
    for (int d = own_lane(); d < a.cache.head_dim; d += WARP)
        sums[d] = tile_gate(a, row, first_column + d,
                            attend_divide(a, (int)blockIdx.y, sums[d], running));
}
