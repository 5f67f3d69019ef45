/* What one backend remembers of each sequence: pages of keys and values and, for a recurrent
 * model, a state. A prefix can be shared up to its last full page; with recurrent layers, only up
 * to a page at whose end the state was kept as a snapshot; with a sliding window, only up to one
 * whose window is still in memory. */
#ifndef ALIGN_ENGINE_CACHE_H
#define ALIGN_ENGINE_CACHE_H

#include "engine/window.h"

enum {
    CACHE_MAX_SNAPSHOTS = 4
};

/* Snapshot i lies in state slot i. */
struct snapshot {
    uint64_t prefix;
    int n_readers;      /* contexts that will start their next span from it */
    uint64_t last_step; /* that read or wrote it */
};

struct cache {
    const struct engine_model *model;
    struct pages *pages;
    struct window_pool windows;
    bool share, recurrent;
    struct snapshot snapshots[CACHE_MAX_SNAPSHOTS];
    int n_snapshots;
    int32_t *free_states;
    int n_free_states;
    uint64_t step; /* the one being built, from 1 */
};

/* One sequence's part of a cache. Zeroed, it is closed. */
struct context {
    int32_t *pages;
    int n_pages;
    struct window window;
    int n_computed; /* positions that the steps built so far have filled */
    int n_indexed;  /* leading pages that are part of `prefix` */
    uint64_t overlay;
    uint64_t prefix;
    int32_t state;      /* its own slot */
    int32_t state_from; /* the slot that holds its state after n_computed tokens */
    int forks[2];       /* positions at which others would start from it, or 0 */
};

void cache_init(struct cache *cache, const struct engine_model *model, bool share, bool snapshots,
                bool scatter);
void cache_release(struct cache *cache);
size_t cache_page_bytes(const struct engine_model *model, int n_pages, int n_window_pages);
size_t cache_bytes_in_use(const struct cache *cache);

struct context_demand {
    const int32_t *tokens;
    int n_shareable;   /* leading tokens that need not be computed */
    int n_tokens;      /* to take pages for now */
    int max_tokens;    /* that it may grow to */
    int n_spare_pages; /* to leave for others */
    int n_followed;    /* leading tokens that the next sequence has too */
    uint64_t overlay;
};

/* Starts from the longest cached prefix. False, with nothing held, if memory is short. */
bool context_open(struct context *context, struct cache *cache,
                  const struct context_demand *demand);
void context_close(struct context *context, struct cache *cache);

static inline bool context_is_open(const struct context *context)
{
    return context->pages != NULL;
}

/* Gives back the pages behind the window, and takes those for N_TOKENS, or none. With a window they
 * last for one span, which ends within context_reach. Not once the step has a span of CONTEXT. */
bool context_grow(struct context *context, struct cache *cache, int n_tokens);

static inline int context_reach(const struct context *context, const struct cache *cache)
{
    return window_reach(&cache->windows, context->n_computed);
}

/* The pages that context_grow would take from the pool of the windows. */
static inline int context_n_missing(const struct context *context, const struct cache *cache,
                                    int n_tokens)
{
    return window_n_missing(&context->window, &cache->windows, context->n_computed, n_tokens);
}

/* How many of N_ROWS the next span may have: it stays in reach, and ends where a snapshot is due.
 */
int context_cut_span(const struct context *context, const struct cache *cache, int n_rows);

/* The next span: N_SETTLED rows that count as computed from now on, then N_DRAFT that do not. The
 * first N_FINAL of TOKENS will never change, and their full pages are offered to others at once,
 * even within this step. */
struct span context_advance(struct context *context, struct cache *cache, const int32_t *tokens,
                            int n_final, int n_settled, int n_draft);

/* After a draft: the first N_TOKENS positions were run with the right tokens. A recurrent state
 * never went past the settled rows, so there the accepted ones are run again by the next span. */
void context_accept(struct context *context, const struct cache *cache, int n_tokens);

/* Forgets all that was computed. Only in a cache that shares nothing. */
void context_rewind(struct context *context);

/* A copy of CONTEXT that may advance through tokens that are only guesses, leaving CONTEXT's state
 * as it is. It borrows the pages. False if there is no slot for its state. */
bool context_branch(struct context *branch, const struct context *context, struct cache *cache);
void context_end_branch(struct context *branch, struct cache *cache);

#endif
