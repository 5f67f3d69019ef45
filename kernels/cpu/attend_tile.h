/* What the two kinds of attention over a chunk share. */
#ifndef ALIGN_KERNELS_CPU_ATTEND_TILE_H
#define ALIGN_KERNELS_CPU_ATTEND_TILE_H

#include "kernels/cpu/tile.h"

enum {
    WIDEST_VECS = 4
};

VEC_FN struct partial *partial_of(const struct attend_tile *tile, int query)
{
    return (struct partial *)(tile->partials + query * tile->partial_bytes);
}

/* The keys to prefetch while the values of the tile's block I are read. */
VEC_FN const char *block_ahead(const struct attend_tile *tile, int i)
{
    int n_before = i - tile->visible[0].first / BLOCK_SLOTS;

    return n_before < tile->n_ahead ? tile->ahead[n_before] : tile->blocks[i];
}

/* Prefetches the keys that the values had too few whole blocks to cover. */
static inline void fetch_rest(const struct attend_tile *tile)
{
    int first =
        tile->visible[tile->n_queries - 1].end / BLOCK_SLOTS - tile->visible[0].first / BLOCK_SLOTS;

    for (int i = first; i < tile->n_ahead; i++)
        for (size_t offset = 0; offset < block_key_bytes(tile->format); offset += LINE_BYTES)
            prefetch(tile->ahead[i], offset);
}

#endif
