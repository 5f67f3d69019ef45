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

#endif
