/* Norms and rotates queries and keys, and stores keys and values. */
#ifndef ALIGN_KERNELS_CUDA_STORE_H
#define ALIGN_KERNELS_CUDA_STORE_H

#include "kernels/cuda/rows.h"

/* Copies a head, with zeros up to its pitch. */
DEVICE_FN void store_fetch(float *to, const float *from, const struct cache &cache)
{
#pragma unroll 4
    for (int d = own_lane(); d < cache.head_pitch; d += WARP)
        to[d] = d < cache.head_dim ? from[d] : 0.0F;
}

DEVICE_FN void store_transform(float *head, const struct store_args &a, const float *weight,
                               int row)
{
    int n_pairs = a.n_rotary / 2;

    __syncwarp();
    if (weight) {
        int n = a.cache.head_dim;
        float factor = exact_norm_factor(lane_squares(head, n, 0.0F), n, a.epsilon);

        __syncwarp();
#pragma unroll 4
        for (int d = own_lane(); d < n; d += WARP)
            head[d] = (head[d] * factor) * weight[d];
        __syncwarp();
    }
#pragma unroll 2
    for (int i = own_lane(); i < n_pairs; i += WARP) {
        struct rotation by = a.rotations[(size_t)row * n_pairs + i];

        exact_rotate(&head[i], &head[i + n_pairs], by.cosine, by.sine);
    }
    __syncwarp();
}

DEVICE_FN bool store_is_finite(const float *head, const struct cache &cache)
{
    const float f16_overflow = 65520.0F; /* the least that rounds to infinity */
    float limit = cache.format == FORMAT_F16 ? f16_overflow : INFINITY;
    bool finite = true;

    for (int d = own_lane(); d < cache.head_dim; d += WARP)
        finite = finite && fabsf(head[d]) < limit;
    return __ballot_sync(ALL_LANES, !finite) == 0;
}

DEVICE_FN void store_pair(const struct cache &cache, size_t at, float2 pair)
{
    if (cache.format == FORMAT_F16)
        ((uint32_t *)cache.pages)[at / 2] = pack_f16(pair.x, pair.y);
    else
        ((float2 *)cache.pages)[at / 2] = pair;
}

/* Tensor cores mask a value by multiplying it by 0, so one that is not finite would spoil rows that
 * do not see it. Its key carries the NaN instead, to just the rows that do. */
DEVICE_FN void store_in_cache(const struct cache &cache, size_t at, const float *key,
                              const float *value)
{
    bool finite = store_is_finite(value, cache);

    for (int d = 2 * own_lane(); d < cache.head_pitch; d += 2 * WARP) {
        float2 key_pair = *(const float2 *)(key + d);

        key_pair.x = finite || d > 0 ? key_pair.x : NAN;
        store_pair(cache, at + d, key_pair);
        store_pair(cache, at + PAGE_SLOTS * cache.head_pitch + d,
                   finite ? *(const float2 *)(value + d) : make_float2(0.0F, 0.0F));
    }
}

/* Turns a key and its value into the integers of kernels/block.h. Here too the key of a value that
 * is not finite carries the NaN. */
DEVICE_FN void store_round(struct page_steps *steps, int slot, float *key, float *value, int n)
{
    float key_step = block_step(lane_squares(key, n, 0.0F));
    uint32_t largest = 0;

    for (int d = own_lane(); d < n; d += WARP)
        largest = max(largest, exact_bits(fabsf(value[d])));

    float value_step = block_value_step(exact_from_bits(__reduce_max_sync(ALL_LANES, largest)));

    __syncwarp();
    for (int d = own_lane(); d < n; d += WARP) {
        key[d] = block_round(key[d], block_inverse(key_step), BLOCK_F16_DIGITS);
        value[d] = block_round(value[d], block_inverse(value_step), BLOCK_F16_DIGITS);
    }
    if (own_lane() == 0) {
        steps->keys[slot] = value_step < INFINITY ? key_step : NAN;
        steps->values[slot] = value_step;
    }
    __syncwarp();
}

/* A warp takes query head INDEX of ROW, or past those a key head and its value. */
DEVICE_FN void store_head(const struct store_args &a, int row, int index)
{
    float *head = (float *)dynamic_shared() + own_warp() * 2 * a.cache.head_pitch;
    float *value = head + a.cache.head_pitch;
    float *in = matrix_row(a.in, row) + index * a.cache.head_dim;
    struct step_row own = a.rows[row];

    store_fetch(head, in, a.cache);
    if (index < a.n_heads) {
        float factor = a.query_period > 0
                           ? exact_query_factor(own.position, a.query_period, a.query_growth)
                           : 1.0F;

        store_transform(head, a, a.query_norm, row);
        for (int d = own_lane(); d < a.cache.head_dim; d += WARP)
            in[d] = head[d] * factor;
        return;
    }

    int page = cache_page(&a.cache, a.pages, own.tables, own.position);

    store_fetch(value, in + a.cache.n_kv_heads * a.cache.head_dim, a.cache);
    store_transform(head, a, a.key_norm, row);
    if (a.cache.has_steps)
        store_round(cache_steps(&a.cache, page, index - a.n_heads), own.position % PAGE_SLOTS, head,
                    value, a.cache.head_dim);
    store_in_cache(a.cache,
                   cache_key_offset(&a.cache, page, index - a.n_heads, own.position % PAGE_SLOTS),
                   head, value);
}

#endif
