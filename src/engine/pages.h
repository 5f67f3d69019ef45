/* The pages of a KV cache, with reference counts and an index of the full ones by content.
 *
 * A prefix is a run of full pages from position 0. It is named by a number that is never used
 * again, and found by its parent's number and its last page's tokens, which are compared in full:
 * no hash collision can give a sequence another's keys. */
#ifndef ALIGN_ENGINE_PAGES_H
#define ALIGN_ENGINE_PAGES_H

#include "plan/batch.h"

#define PREFIX_EMPTY 0

/* What the prefixes of an overlay start from, so that no other can find them. */
static inline uint64_t prefix_root(uint64_t overlay)
{
    return overlay ? UINT64_MAX - overlay : PREFIX_EMPTY;
}

struct pages;

static inline int pages_for(int n_tokens)
{
    return (n_tokens + PAGE_TOKENS - 1) / PAGE_TOKENS;
}

/* A page that was never used is taken only when no used one is free and at most N_IDLE prefixes
 * are lying unused, besides N_KEPT kept ones, so the memory touched follows the pages in use. */
struct pages *pages_new(int n_pages, int n_idle, int n_kept, bool scatter);
void pages_free(struct pages *pages);

/* Pages that nobody holds, idle prefixes included. */
int pages_n_available(const struct pages *pages);

/* One must be available. */
int32_t pages_take(struct pages *pages);
void pages_retain(struct pages *pages, int32_t page);
void pages_release(struct pages *pages, int32_t page);

/* Once nobody holds PAGE, which somebody does now, other idle pages are evicted before it. */
void pages_keep(struct pages *pages, int32_t page);

/* The page that extends *PREFIX by TOKENS[PAGE_TOKENS], or PAGE_NONE. Advances *PREFIX if found. */
int32_t pages_find(const struct pages *pages, uint64_t *prefix, const int32_t *tokens);

/* Says that PAGE extends *PREFIX by TOKENS, and advances *PREFIX. The page must not be written
 * after the step that fills it. If another page holds the same, that one stays in the index. */
void pages_publish(struct pages *pages, uint64_t *prefix, const int32_t *tokens, int32_t page);

#endif
