/* Attention as kernels/block.h words it, on CUDA cores: for --attn reference, and for heads that
 * the kernels on tensor cores do not take. A warp takes one head of one row, and a lane one key of
 * each block. The sums over all chunks are kept in the output. */
#include "kernels/cuda/attend.h"
#include "kernels/cuda/block_args.h"

/* One head of one row, within a chunk. */
struct plain_head {
    struct block_attend_shared *shared;
    float *query, *outputs; /* [head_pitch], in shared memory */
    float query_step;
    float maximum, total; /* the total is lane own_lane() % 16's */
};

DEVICE_FN struct plain_head plain_begin(const struct attend_args &a)
{
    const float *query = matrix_row(a.in, (int)blockIdx.x) + blockIdx.y * a.cache.head_dim;
    struct plain_head head = {(struct block_attend_shared *)dynamic_shared()};

    head.query = (float *)(head.shared + 1);
    head.outputs = head.query + a.cache.head_pitch;
    head.query_step = block_step(lane_squares(query, a.cache.head_dim, 0.0F));
    for (int d = own_lane(); d < a.cache.head_pitch; d += WARP)
        head.query[d] = block_round(d < a.cache.head_dim ? query[d] : 0.0F,
                                    block_inverse(head.query_step), BLOCK_F16_DIGITS);
    __syncwarp();
    return head;
}

DEVICE_FN float plain_score(const struct attend_args &a, const struct plain_head &head,
                            const uint16_t *key, float key_step)
{
    float dot = 0.0F;

    for (int d = 0; d < a.cache.head_pitch; d += HEAD_PITCH_STEP) {
        float run[HEAD_PITCH_STEP];

        widen_run<FORMAT_F16, HEAD_PITCH_STEP>(run, key + d);
#pragma unroll
        for (int i = 0; i < HEAD_PITCH_STEP; i++)
            dot = fmaf(head.query[d + i], run[i], dot);
    }

    float score = block_score(dot, key_step, head.query_step, a.scores.scale);

    return a.scores.cap > 0.0F ? exact_soft_cap(score, a.scores.cap) : score;
}

/* Takes in the SEEN keys of the block that begins at position START. */
DEVICE_FN void plain_add_block(struct plain_head *head, const struct attend_args &a, int start,
                               struct key_range seen)
{
    int lane = own_lane(), kv_head = (int)blockIdx.y / (a.n_heads / a.cache.n_kv_heads);
    bool sees = lane >= seen.first && lane < seen.end;
    int position = start + (sees ? lane : seen.first), slot = position % PAGE_SLOTS;
    int page = cache_page(&a.cache, a.pages, a.rows[blockIdx.x].tables, position);
    const uint16_t *key =
        (const uint16_t *)a.cache.pages + cache_key_offset(&a.cache, page, kv_head, slot);
    const struct page_steps *steps = cache_steps(&a.cache, page, kv_head);
    float score = plain_score(a, *head, key, steps->keys[slot]);
    float before = head->maximum;

    head->maximum = fmaxf(before, score);
    for (int distance = 1; distance < WARP; distance *= 2)
        head->maximum = fmaxf(head->maximum, __shfl_xor_sync(ALL_LANES, head->maximum, distance));

    float kept = exact_exp(before - head->maximum);
    float e = sees ? exact_exp(score - head->maximum) : 0.0F;
    float u = sees ? e * steps->values[slot] : 0.0F;
    float step = block_weight_step(fold_lanes(u + __shfl_xor_sync(ALL_LANES, u, EXACT_LANES)));

    head->total = fmaf(head->total, kept, e + __shfl_xor_sync(ALL_LANES, e, EXACT_LANES));
    head->shared->weights[lane] = block_round(u, block_inverse(step), BLOCK_F16_DIGITS);
    head->shared->values[lane] = key + PAGE_SLOTS * a.cache.head_pitch;
    __syncwarp();
    for (int d = lane; d < a.cache.head_dim; d += WARP) {
        float dot = 0.0F;

#pragma unroll 8
        for (int j = seen.first; j < seen.end; j++)
            dot = fmaf(head->shared->weights[j], widen_f16(head->shared->values[j][d]), dot);
        head->outputs[d] = block_fold(head->outputs[d] * kept, dot, step);
    }
    __syncwarp();
}

DEVICE_FN void plain_attend_chunk(struct plain_head *head, const struct attend_args &a, int start,
                                  struct key_range keys)
{
    head->maximum = -FLT_MAX;
    head->total = 0.0F;
    for (int d = own_lane(); d < a.cache.head_dim; d += WARP)
        head->outputs[d] = 0.0F;
    for (int j = keys.first / BLOCK_KEYS * BLOCK_KEYS; j < keys.end; j += BLOCK_KEYS)
        plain_add_block(head, a, start + j,
                        {max(keys.first - j, 0), min(keys.end - j, (int)BLOCK_KEYS)});
}

KERNEL(WARP, 1) block_attend(const struct attend_args a)
{
    kernel_begin();

    int row = (int)blockIdx.x;

    if (row >= a.counts->n_rows)
        return;

    int first_column = (int)blockIdx.y * a.cache.head_dim;
    float *sums = matrix_row(a.out, row) + first_column;
    struct key_range visible = attend_visible(a, a.rows[row].position);
    struct softmax running = {-INFINITY, 0.0F};
    struct plain_head head = plain_begin(a);

    for (int d = own_lane(); d < a.cache.head_dim; d += WARP)
        sums[d] = 0.0F;
    for (int chunk = visible.first / EXACT_ATTEND_CHUNK; chunk * EXACT_ATTEND_CHUNK < visible.end;
         chunk++) {
        float kept, added;

        plain_attend_chunk(&head, a, chunk * EXACT_ATTEND_CHUNK, attend_within(visible, chunk));
        exact_chunk_weights(&kept, &added, &running.maximum, head.maximum);
        running.total = exact_chunk_fold(running.total, kept, fold_lanes(head.total), added);
        for (int d = own_lane(); d < a.cache.head_dim; d += WARP)
            sums[d] = exact_chunk_fold(sums[d], kept, head.outputs[d], added);
    }
    for (int d = own_lane(); d < a.cache.head_dim; d += WARP)
        sums[d] = tile_gate(a, row, first_column + d,
                            attend_divide(a, (int)blockIdx.y, sums[d], running));
}
