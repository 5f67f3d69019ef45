/* The attention layers of a plan on the card: their caches in two pools of pages, the scratch that
 * they share, and which of them run on tensor cores. */
#ifndef ALIGN_CUDA_ATTENTION_H
#define ALIGN_CUDA_ATTENTION_H

#include "cuda/gpu.h"
#include "cuda/step.h"
#include "plan/backend.h"

struct attention {
    int n_caches;
    struct cache *caches; /* one for each of the plan's; attention_reserve gives them pages */
    bool may_flash;       /* the options allow attention on tensor cores */
    bool is_reference;
    struct tiling tiling;

    /* On the card, and for the program to allocate. */
    struct rotation *rotations; /* a table for each of the plan's */
    float *partials;
    struct softmax *softmaxes;
    int32_t *arrivals; /* [row][max_kv_heads] */
    int max_kv_heads;
    size_t rotation_pitch, n_rotations, partials_bytes, n_softmaxes;
};

/* ATTENTION is zeroed. */
void attention_lay_out(struct attention *attention, const struct plan *plan,
                       const struct backend_options *options, const struct backend_limits *limits,
                       const struct gpu *gpu);

/* Frees the host's memory. */
void attention_release(struct attention *attention);

static inline struct rotation *attention_rotations(const struct attention *attention, int index)
{
    return attention->rotations + index * attention->rotation_pitch;
}

/* Whether a layer runs on tensor cores. */
bool attention_flashes(const struct attention *attention, const struct op_attention *op);

/* Whether it runs on tiles, as all but the plain kernels do. */
bool attention_has_tiles(const struct attention *attention, const struct op_attention *op);

/* One page of a pool: over the caches with a window, or over those without. */
size_t attention_page_bytes(const struct attention *attention, bool windowed);

int attention_reserve(struct attention *attention, struct gpu *gpu, bool windowed, int n_pages,
                      struct error *err);

#endif
