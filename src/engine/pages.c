#include "engine/pages.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

enum {
    SCATTER_BLOCK = 64,
    SCATTER_STRIDE = 67 /* a prime above the block, so it permutes any */
};

struct page {
    int n_holders;
    uint64_t prefix; /* the one that this page ends, or PREFIX_EMPTY if it is not in the index */
    uint64_t parent;
    int32_t tokens[PAGE_TOKENS];
    int32_t next_in_bucket;
    int32_t older, newer; /* in the idle list; `newer` also links the blank list */
};

struct pages {
    struct page *all; /* [n_pages]; those from n_opened on have never been touched */
    int n_pages, n_opened, n_held;
    int32_t blank; /* pages that hold nothing of value */
    int32_t oldest_idle, newest_idle;
    int n_idle, max_idle;
    bool scatter;
    int32_t *buckets; /* [n_buckets], a power of two that grows with n_opened */
    int n_buckets;
    uint64_t n_prefixes;
};

static int32_t *bucket_of(const struct pages *pages, uint64_t parent, const int32_t *tokens)
{
    uint64_t hash = parent;

    for (int i = 0; i < PAGE_TOKENS; i++)
        hash = (hash ^ (hash >> 29) ^ (uint32_t)tokens[i]) * 0x9e3779b97f4a7c15U;
    return &pages->buckets[(hash >> 32) & (uint64_t)(pages->n_buckets - 1)];
}

static void index_add(struct pages *pages, int32_t id)
{
    struct page *page = &pages->all[id];
    int32_t *bucket = bucket_of(pages, page->parent, page->tokens);

    page->next_in_bucket = *bucket;
    *bucket = id;
}

static void index_remove(struct pages *pages, int32_t id)
{
    struct page *page = &pages->all[id];
    int32_t *link = bucket_of(pages, page->parent, page->tokens);

    while (*link != id)
        link = &pages->all[*link].next_in_bucket;
    *link = page->next_in_bucket;
    page->prefix = PREFIX_EMPTY;
}

static void index_resize(struct pages *pages, int n_buckets)
{
    pages->n_buckets = n_buckets;
    pages->buckets = xreallocarray(pages->buckets, (size_t)n_buckets, sizeof *pages->buckets);
    for (int i = 0; i < n_buckets; i++)
        pages->buckets[i] = PAGE_NONE;
    for (int32_t id = 0; id < pages->n_opened; id++)
        if (pages->all[id].prefix != PREFIX_EMPTY)
            index_add(pages, id);
}

static void idle_append(struct pages *pages, int32_t id)
{
    struct page *page = &pages->all[id];

    page->older = pages->newest_idle;
    page->newer = PAGE_NONE;
    *(page->older == PAGE_NONE ? &pages->oldest_idle : &pages->all[page->older].newer) = id;
    pages->newest_idle = id;
    pages->n_idle++;
}

static void idle_remove(struct pages *pages, int32_t id)
{
    int32_t older = pages->all[id].older;
    int32_t newer = pages->all[id].newer;

    *(older == PAGE_NONE ? &pages->oldest_idle : &pages->all[older].newer) = newer;
    *(newer == PAGE_NONE ? &pages->newest_idle : &pages->all[newer].older) = older;
    pages->n_idle--;
}

static void blank_push(struct pages *pages, int32_t id)
{
    pages->all[id].newer = pages->blank;
    pages->blank = id;
}

static void open_more(struct pages *pages)
{
    int n_left = pages->n_pages - pages->n_opened;
    int n = !pages->scatter ? 1 : n_left < SCATTER_BLOCK ? n_left : SCATTER_BLOCK;

    for (int i = 0; i < n; i++)
        blank_push(pages, pages->n_opened + i * SCATTER_STRIDE % n);
    pages->n_opened += n;
    if (pages->n_opened > pages->n_buckets)
        index_resize(pages, pages->n_buckets * 2);
}

static void evict_oldest(struct pages *pages)
{
    int32_t id = pages->oldest_idle;

    idle_remove(pages, id);
    index_remove(pages, id);
    blank_push(pages, id);
}

struct pages *pages_new(int n_pages, int n_idle, bool scatter)
{
    struct pages *pages = xmalloc(sizeof *pages);

    *pages = (struct pages){
        .all = xcalloc((size_t)n_pages, sizeof *pages->all),
        .n_pages = n_pages,
        .blank = PAGE_NONE,
        .oldest_idle = PAGE_NONE,
        .newest_idle = PAGE_NONE,
        .max_idle = n_idle,
        .scatter = scatter,
    };
    index_resize(pages, SCATTER_BLOCK);
    return pages;
}

void pages_free(struct pages *pages)
{
    if (!pages)
        return;
    free(pages->all);
    free(pages->buckets);
    free(pages);
}

int pages_n_available(const struct pages *pages)
{
    return pages->n_pages - pages->n_held;
}

int32_t pages_take(struct pages *pages)
{
    assert(pages_n_available(pages) > 0);
    if (pages->blank == PAGE_NONE) {
        if (pages->n_idle > pages->max_idle || pages->n_opened == pages->n_pages)
            evict_oldest(pages);
        else
            open_more(pages);
    }

    int32_t id = pages->blank;

    pages->blank = pages->all[id].newer;
    pages->all[id].n_holders = 1;
    pages->n_held++;
    return id;
}

void pages_retain(struct pages *pages, int32_t page)
{
    if (pages->all[page].n_holders++ > 0)
        return;
    idle_remove(pages, page);
    pages->n_held++;
}

void pages_release(struct pages *pages, int32_t page)
{
    if (--pages->all[page].n_holders > 0)
        return;
    pages->n_held--;
    if (pages->all[page].prefix == PREFIX_EMPTY)
        blank_push(pages, page);
    else
        idle_append(pages, page);
}

int32_t pages_find(const struct pages *pages, uint64_t *prefix, const int32_t *tokens)
{
    for (int32_t id = *bucket_of(pages, *prefix, tokens); id != PAGE_NONE;) {
        const struct page *page = &pages->all[id];

        if (page->parent == *prefix && memcmp(page->tokens, tokens, sizeof page->tokens) == 0) {
            *prefix = page->prefix;
            return id;
        }
        id = page->next_in_bucket;
    }
    return PAGE_NONE;
}

void pages_publish(struct pages *pages, uint64_t *prefix, const int32_t *tokens, int32_t page)
{
    struct page *entry = &pages->all[page];

    if (pages_find(pages, prefix, tokens) != PAGE_NONE)
        return;
    entry->parent = *prefix;
    entry->prefix = *prefix = ++pages->n_prefixes;
    memcpy(entry->tokens, tokens, sizeof entry->tokens);
    index_add(pages, page);
}
