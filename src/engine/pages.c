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
    bool kept;
    uint64_t prefix; /* the one that this page ends, or PREFIX_EMPTY if it is not in the index */
    uint64_t parent;
    int32_t tokens[PAGE_TOKENS];
    int32_t next_in_bucket;
    int32_t older, newer; /* in an idle list; `newer` also links the blank list */
};

/* Pages that are in the index though nobody holds them. */
struct idle_list {
    int32_t oldest, newest;
    int n, max;
};

struct pages {
    struct page *all; /* [n_pages]; those from n_opened on have never been touched */
    int n_pages, n_opened, n_held;
    int32_t blank; /* pages that hold nothing of value */
    struct idle_list idle, kept;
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

static struct idle_list *list_of(struct pages *pages, int32_t id)
{
    return pages->all[id].kept ? &pages->kept : &pages->idle;
}

static void idle_append(struct pages *pages, int32_t id)
{
    struct idle_list *list = list_of(pages, id);
    struct page *page = &pages->all[id];

    page->older = list->newest;
    page->newer = PAGE_NONE;
    *(page->older == PAGE_NONE ? &list->oldest : &pages->all[page->older].newer) = id;
    list->newest = id;
    list->n++;
}

static void idle_remove(struct pages *pages, int32_t id)
{
    struct idle_list *list = list_of(pages, id);
    int32_t older = pages->all[id].older;
    int32_t newer = pages->all[id].newer;

    *(older == PAGE_NONE ? &list->oldest : &pages->all[older].newer) = newer;
    *(newer == PAGE_NONE ? &list->newest : &pages->all[newer].older) = older;
    list->n--;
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

static void evict_oldest(struct pages *pages, const struct idle_list *list)
{
    int32_t id = list->oldest;

    idle_remove(pages, id);
    index_remove(pages, id);
    blank_push(pages, id);
}

static void make_blank(struct pages *pages)
{
    bool all_opened = pages->n_opened == pages->n_pages;

    if (pages->idle.n > (all_opened ? 0 : pages->idle.max))
        evict_oldest(pages, &pages->idle);
    else if (pages->kept.n > (all_opened ? 0 : pages->kept.max))
        evict_oldest(pages, &pages->kept);
    else
        open_more(pages);
}

struct pages *pages_new(int n_pages, int n_idle, int n_kept, bool scatter)
{
    struct pages *pages = xmalloc(sizeof *pages);

    *pages = (struct pages){
        .all = xcalloc((size_t)n_pages, sizeof *pages->all),
        .n_pages = n_pages,
        .blank = PAGE_NONE,
        .idle = {.oldest = PAGE_NONE, .newest = PAGE_NONE, .max = n_idle},
        .kept = {.oldest = PAGE_NONE, .newest = PAGE_NONE, .max = n_kept},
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
    if (pages->blank == PAGE_NONE)
        make_blank(pages);

    int32_t id = pages->blank;

    pages->blank = pages->all[id].newer;
    pages->all[id].n_holders = 1;
    pages->all[id].kept = false;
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

void pages_keep(struct pages *pages, int32_t page)
{
    pages->all[page].kept = true;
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
