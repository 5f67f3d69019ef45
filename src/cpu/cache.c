#include "cpu/cache.h"

#include "base/alloc.h"

int cache_check(const struct plan *plan, const struct backend_options *options, struct error *err)
{
    for (int i = 0; i < plan->n_caches; i++)
        if (backend_rounds_attention(options) && plan->caches[i].head_dim > BLOCK_MAX_HEAD)
            return error_set(err, STATUS_UNAVAILABLE,
                             "block numerics take heads of up to %d dimensions, and this model's "
                             "have %d; give --kv-dtype f32 or --numerics exact",
                             BLOCK_MAX_HEAD, plan->caches[i].head_dim);
    return 0;
}

struct cache *cache_lay_out(struct page_pool pools[2], const struct plan *plan,
                            const struct backend_options *options)
{
    struct cache *caches = xcalloc(plan->n_caches, sizeof *caches);

    for (int i = 0; i < plan->n_caches; i++) {
        const struct plan_cache *shape = &plan->caches[i];
        struct page_pool *pool = &pools[shape->window > 0];
        struct block_format format = {shape->head_dim, options->kv_dtype == DTYPE_F16,
                                      backend_rounds_attention(options)};

        caches[i] = (struct cache){
            .pool = pool,
            .offset = pool->slab_bytes,
            .block_bytes = block_key_bytes(format) + block_value_bytes(format),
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
