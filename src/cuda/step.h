/* A batch as the kernels read it: one block of memory, so that one copy carries a step. */
#ifndef ALIGN_CUDA_STEP_H
#define ALIGN_CUDA_STEP_H

#include "cuda/tiling.h"

/* The buckets of a step's counts. Steps with equal bounds make the same launches. */
struct step_bounds {
    int n_rows, n_picks, n_tiles;
    int tile_rows; /* no tile has more */
};

/* Where the parts lie. That depends only on the bounds and on the block's address. */
struct step_view {
    struct step_bounds bounds;
    struct step_counts *counts;
    struct step_pick *picks;
    struct step_tile *tiles;
    int32_t *members;
    struct step_span *spans;
    struct step_row *rows;
    struct step_adjustment *adjustments; /* masks and then page tables follow the last */
    int32_t *pages;                      /* the same address: step_tables skip what is before */
};

/* Divides BATCH into tiles, and returns its bounds. */
struct step_bounds step_divide(struct tiling *tiling, const struct batch *batch);

size_t step_bytes(struct step_bounds bounds, const struct batch *batch);
struct step_view step_view(void *block, struct step_bounds bounds);

/* Writes the batch that was last divided. Picks' top lists follow one another from 0. */
void step_write(const struct step_view *out, const struct batch *batch,
                const struct tiling *tiling);

#endif
