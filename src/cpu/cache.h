/* Where the keys and values of each layer lie. */
#ifndef ALIGN_CPU_CACHE_H
#define ALIGN_CPU_CACHE_H

#include "cpu/region.h"
#include "kernels/cpu/kernels.h"
#include "plan/backend.h"

_Static_assert((int)PAGE_TOKENS == (int)BLOCK_SLOTS, "a page is one block for each head");

enum {
    SLAB_PAGES = 16
};

/* The pages of the layers with a window, or of those without. Blocks lie
 * [slab][layer][kv_head][page of the slab]. Neighbouring pages of a head make one stream for the
 * prefetcher, and memory is still first touched only a slab at a time. */
struct page_pool {
    struct region region;
    size_t slab_bytes;
};

/* Of one layer. */
struct cache {
    const struct page_pool *pool;
    size_t offset, block_bytes; /* the first is into a slab */
    struct block_format format;
    int n_kv_heads, window;
};

/* Fails for heads that are too wide. */
int cache_check(const struct plan *plan, const struct backend_options *options, struct error *err);

/* Returns the plan's caches, for the caller to free. POOLS start out zeroed; the second takes the
 * caches with a window. */
struct cache *cache_lay_out(struct page_pool pools[2], const struct plan *plan,
                            const struct backend_options *options);

int cache_reserve(struct page_pool *pool, int n_pages, struct error *err);

static inline char *cache_block(const struct cache *cache, int page, int kv_head)
{
    return cache->pool->region.bytes + page / SLAB_PAGES * cache->pool->slab_bytes + cache->offset +
           ((size_t)kv_head * SLAB_PAGES + page % SLAB_PAGES) * cache->block_bytes;
}

static inline const int32_t *cache_pages(const struct cache *cache, const struct span *span)
{
    return cache->window > 0 ? span->window_pages : span->pages;
}

/* The first key that the query at POSITION sees. */
static inline int cache_first_visible(const struct cache *cache, int position)
{
    return cache->window > 0 && position >= cache->window ? position - cache->window + 1 : 0;
}

#endif
