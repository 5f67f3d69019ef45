#include "cpu/cache.h"

#include "base/alloc.h"

struct cache *cache_lay_out(struct page_pool pools[2], const struct plan *plan, enum dtype kv_dtype)
{
    struct cache *caches = xcalloc(plan->n_caches, sizeof *caches);

    for (int i = 0; i < plan->n_caches; i++) {
        const struct plan_cache *shape = &plan->caches[i];
        struct page_pool *pool = &pools[shape->window > 0];
        struct block_format format = {shape->head_dim, kv_dtype == DTYPE_F16};

        caches[i] = (struct cache){
            .pool = pool,
            .offset = pool->slab_bytes,
            .block_bytes = 2 * block_half_bytes(format),
            .format = format,
            .n_kv_heads = shape->n_kv_heads,
            .window = shape->window,
        };
        pool->slab_bytes += caches[i].block_bytes * SLAB_PAGES * shape->n_kv_heads;
    }
    return caches;
}

int cache_reserve(struct page_pool *pool, int n_pages, struct error *err)
{
    size_t n_bytes;

    if (!size_mul(&n_bytes, size_ceil_div(n_pages, SLAB_PAGES), pool->slab_bytes))
        return error_set(err, STATUS_TRY_LATER, "no machine has room for %d pages", n_pages);
    return region_open(&pool->region, n_bytes, "keys and values", err);
}
