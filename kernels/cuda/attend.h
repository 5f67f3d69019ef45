/* What the exact attention kernels agree on. */
#ifndef ALIGN_KERNELS_CUDA_ATTEND_H
#define ALIGN_KERNELS_CUDA_ATTEND_H

#include "kernels/cuda/tile.h"

DEVICE_FN struct key_range attend_visible(const struct attend_args &a, int position)
{
    return {first_visible_key(position, a.cache.window), position + 1};
}

/* Those of VISIBLE that lie in CHUNK, counted from its start. */
DEVICE_FN struct key_range attend_within(struct key_range visible, int chunk)
{
    int start = chunk * EXACT_ATTEND_CHUNK;

    return {max(visible.first - start, 0), min(visible.end - start, (int)EXACT_ATTEND_CHUNK)};
}

DEVICE_FN size_t attend_key_offset(const struct attend_args &a, struct step_tables tables,
                                   int kv_head, int position)
{
    return cache_key_offset(&a.cache, cache_page(&a.cache, a.pages, tables, position), kv_head,
                            position % PAGE_SLOTS);
}

DEVICE_FN float attend_scaled(const struct attend_args &a, float product)
{
    float score = product * a.scores.scale;

    return a.scores.cap > 0.0F ? exact_soft_cap(score, a.scores.cap) : score;
}

/* SUM and SOFTMAX are those over all chunks. */
DEVICE_FN float attend_divide(const struct attend_args &a, int head, float sum,
                              struct softmax softmax)
{
    if (a.scores.sinks)
        softmax.total = exact_add_sink(softmax.total, softmax.maximum, a.scores.sinks[head]);
    return sum / softmax.total;
}

DEVICE_FN float attend_fold_column(const struct attend_args &a, int first, int n_partials,
                                   int column)
{
    int head = column / a.cache.head_dim;
    struct softmax running = a.softmaxes[(size_t)first * a.n_heads + head];
    float sum = a.sums[(size_t)first * a.out.width + column];

    for (size_t i = first + 1; i < (size_t)(first + n_partials); i++) {
        struct softmax segment = a.softmaxes[i * a.n_heads + head];
        float part = a.sums[i * a.out.width + column];
        float kept, added;

        if (segment.total == 0.0F)
            continue;
        exact_chunk_weights(&kept, &added, &running.maximum, segment.maximum);
        running.total = exact_chunk_fold(running.total, kept, segment.total, added);
        sum = exact_chunk_fold(sum, kept, part, added);
    }
    return attend_divide(a, head, sum, running);
}

/* Heads have any size, so the four columns need not be of one. */
DEVICE_FN float4 attend_fold(const struct attend_args &a, int first, int n_partials, int column)
{
    float y[4];

#pragma unroll
    for (int i = 0; i < 4; i++)
        y[i] = attend_fold_column(a, first, n_partials, min(column + i, a.out.width - 1));
    return pack4(y);
}

#endif
