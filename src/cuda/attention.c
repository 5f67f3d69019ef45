#include "cuda/attention.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "cuda/gpu_matrix.h"

enum {
    MAX_SPARE_PARTIALS = 8192 /* beyond one a row, for long contexts and shared prefixes */
};

bool attention_flashes(const struct attention *attention, const struct op_attention *op)
{
    const struct cache *cache = &attention->caches[op->cache];

    return attention->may_flash && cache->head_dim % HEAD_PITCH_STEP == 0 &&
           cache->head_dim <= FLASH_MAX_DIM && op->n_heads / cache->n_kv_heads <= FLASH_QUERIES;
}

bool attention_has_tiles(const struct attention *attention, const struct op_attention *op)
{
    return attention_flashes(attention, op) ||
           (!attention->is_reference && !attention->caches[op->cache].has_steps);
}

/* All layers share a step's tiles, which must have enough keys for each. */
static void add_layer(struct attention *attention, const struct op_attention *op,
                      const struct gpu *gpu)
{
    const struct cache *cache = &attention->caches[op->cache];
    struct tiling *tiling = &attention->tiling;
    size_t n_heads = (size_t)tiling->max_partials * op->n_heads;

    if (tiling->n_parallel == 0 || cache->window == 0)
        tiling->window = cache->window;
    tiling->n_parallel =
        (int)size_max(tiling->n_parallel, ceil_div(2 * gpu->n_multiprocessors, cache->n_kv_heads));
    attention->max_kv_heads = (int)size_max(attention->max_kv_heads, cache->n_kv_heads);
    attention->n_softmaxes = size_max(attention->n_softmaxes, n_heads);
    attention->partials_bytes =
        size_max(attention->partials_bytes, n_heads * cache->head_dim * sizeof(float));
}

/* A tile must fit one block on tensor cores. On CUDA cores it may take several. */
static int count_tile_rows(const struct attention *attention, const struct plan *plan)
{
    int flash_rows = INT_MAX;
    int exact_rows = 0;

    for (const struct op *op = plan->ops; op < plan->ops + plan->n_ops; op++) {
        if (op->kind != OP_ATTEND || !attention_has_tiles(attention, &op->attention))
            continue;

        int group = op->attention.n_heads / attention->caches[op->attention.cache].n_kv_heads;

        if (attention_flashes(attention, &op->attention))
            flash_rows = MIN(flash_rows, FLASH_QUERIES / group);
        else
            exact_rows = MAX(exact_rows, MAX(ATTEND_QUERIES / group, 2));
    }
    return flash_rows < INT_MAX ? flash_rows : exact_rows;
}

void attention_lay_out(struct attention *attention, const struct plan *plan,
                       const struct backend_options *options, const struct backend_limits *limits,
                       const struct gpu *gpu)
{
    size_t n_spare = (size_t)limits->max_rows * ((limits->max_positions - 1) / SEGMENT_KEYS);

    attention->may_flash = options->numerics != NUMERICS_EXACT && options->kv_dtype == DTYPE_F16 &&
                           !options->reference_attention;
    attention->is_reference = options->reference_attention;
    attention->tiling.max_partials = limits->max_rows + (int)size_min(n_spare, MAX_SPARE_PARTIALS);
    attention->n_caches = plan->n_caches;
    attention->caches = xcalloc(plan->n_caches, sizeof *attention->caches);
    for (int i = 0; i < plan->n_caches; i++) {
        const struct plan_cache *cache = &plan->caches[i];

        attention->caches[i] = (struct cache){
            .format = format_of(options->kv_dtype),
            .n_kv_heads = cache->n_kv_heads,
            .head_dim = cache->head_dim,
            .head_pitch = padded(cache->head_dim, HEAD_PITCH_STEP),
            .window = cache->window,
            .has_steps = backend_rounds_attention(options),
        };
    }
    for (int i = 0; i < plan->n_rotations; i++)
        attention->rotation_pitch =
            size_max(attention->rotation_pitch,
                     (size_t)limits->max_rows * (plan->rotations[i].n_rotary / 2));
    attention->n_rotations = attention->rotation_pitch * plan->n_rotations;
    attention->tiling.tile_rows = count_tile_rows(attention, plan);
    for (const struct op *op = plan->ops; op < plan->ops + plan->n_ops; op++)
        if (op->kind == OP_ATTEND && attention_has_tiles(attention, &op->attention))
            add_layer(attention, &op->attention, gpu);
}

void attention_release(struct attention *attention)
{
    free(attention->caches);
    tiling_release(&attention->tiling);
}

/* 0 for a cache of the other pool. */
static size_t cache_page_bytes(const struct cache *cache, bool windowed)
{
    if ((cache->window > 0) != windowed)
        return 0;
    return cache_key_offset(cache, 1, 0, 0) * format_bytes(cache->format);
}

size_t attention_page_bytes(const struct attention *attention, bool windowed)
{
    size_t bytes = 0;

    for (int i = 0; i < attention->n_caches; i++)
        bytes += cache_page_bytes(&attention->caches[i], windowed);
    return bytes;
}

int attention_reserve(struct attention *attention, struct gpu *gpu, bool windowed, int n_pages,
                      struct error *err)
{
    char *pages =
        gpu_alloc(gpu, n_pages * attention_page_bytes(attention, windowed), "keys and values", err);

    if (!pages)
        return -1;
    for (int i = 0; i < attention->n_caches; i++) {
        size_t bytes = cache_page_bytes(&attention->caches[i], windowed);

        if (bytes > 0)
            attention->caches[i].pages = pages;
        pages += n_pages * bytes;
    }
    return 0;
}
