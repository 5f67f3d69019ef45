/* How attention divides a step into tiles; see kernels/cuda/attend_args.h.
 *
 * Short spans whose page tables begin alike share the tiles of those segments, so that their keys
 * and values are read once. A long context is split where the card would be left waiting for it. */
#ifndef ALIGN_CUDA_TILING_H
#define ALIGN_CUDA_TILING_H

#include "kernels/cuda/attend_args.h"
#include "plan/batch.h"

struct tiling {
    int tile_rows;    /* at most; 0 where attention needs no tiles */
    int window;       /* 0 if a layer has none */
    int max_partials; /* at least a step's rows */
    int n_parallel;   /* tiles that the card runs at once */

    /* Of the batch that was last divided. */
    struct step_tile *tiles;
    size_t n_tiles;
    bool is_narrow; /* no tile has more than one row */

    /* Private. */
    struct tiling_member *members;
    struct tiling_span *spans;
    size_t tiles_capacity, members_capacity, spans_capacity;
};

/* The caller has set the first four fields, and at first zeroed the rest. */
void tiling_divide(struct tiling *tiling, const struct batch *batch);

/* Writes the tiles and a member for each of the N_ROWS rows. ROWS have their page tables, and get
 * the places of their partial results. */
void tiling_write(struct step_tile *tiles, int32_t *members, struct step_row *rows, int n_rows,
                  const struct tiling *tiling);

void tiling_release(struct tiling *tiling);

#endif
