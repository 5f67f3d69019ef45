#include "engine/cache.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"

void cache_init(struct cache *cache, const struct engine_model *model, bool share, bool snapshots,
                bool scatter)
{
    *cache = (struct cache){
        .model = model,
        .pages = pages_new(model->n_pages, model->n_idle_pages, 0, scatter),
        .share = share,
        .recurrent = model->n_states > 0,
        .free_states = xcalloc((size_t)model->n_states + 1, sizeof *cache->free_states),
        .step = 1,
    };
    window_pool_init(&cache->windows, model, scatter);
    if (share && snapshots)
        cache->n_snapshots = MIN(CACHE_MAX_SNAPSHOTS, model->n_states / 2);
    for (int32_t slot = model->n_states - 1; slot >= cache->n_snapshots; slot--)
        cache->free_states[cache->n_free_states++] = slot;
}

void cache_release(struct cache *cache)
{
    pages_free(cache->pages);
    window_pool_release(&cache->windows);
    free(cache->free_states);
}

size_t cache_page_bytes(const struct engine_model *model, int n_pages, int n_window_pages)
{
    const struct backend_info *info = &model->backend->info;

    return (size_t)n_pages * info->page_bytes + (size_t)n_window_pages * info->window_page_bytes;
}

size_t cache_bytes_in_use(const struct cache *cache)
{
    const struct engine_model *model = cache->model;
    int n_pages = model->n_pages - pages_n_available(cache->pages);
    int n_window_pages = model->n_window_pages - pages_n_available(cache->windows.pages);
    int n_states = model->n_states - cache->n_free_states;

    for (int i = 0; i < cache->n_snapshots; i++)
        n_states -= cache->snapshots[i].prefix == PREFIX_EMPTY;
    return cache_page_bytes(model, n_pages, n_window_pages) +
           (size_t)n_states * model->backend->info.state_bytes;
}

static int32_t snapshot_find(const struct cache *cache, uint64_t prefix)
{
    for (int32_t slot = 0; slot < cache->n_snapshots; slot++)
        if (cache->snapshots[slot].prefix == prefix)
            return slot;
    return STATE_NONE;
}

/* The least recently used one that no span of this step, or of the next, is going to read. */
static int32_t snapshot_claim(struct cache *cache, uint64_t prefix)
{
    int32_t best = STATE_NONE;
    uint64_t best_step = cache->step;

    for (int32_t slot = 0; slot < cache->n_snapshots; slot++) {
        if (cache->snapshots[slot].n_readers == 0 && cache->snapshots[slot].last_step < best_step) {
            best = slot;
            best_step = cache->snapshots[slot].last_step;
        }
    }
    if (best != STATE_NONE)
        cache->snapshots[best] = (struct snapshot){.prefix = prefix, .last_step = cache->step};
    return best;
}

static bool is_snapshot(const struct cache *cache, int32_t slot)
{
    return slot != STATE_NONE && slot < cache->n_snapshots;
}

static void set_state_from(struct context *context, struct cache *cache, int32_t slot)
{
    if (is_snapshot(cache, context->state_from)) {
        cache->snapshots[context->state_from].n_readers--;
        cache->snapshots[context->state_from].last_step = cache->step;
    }
    context->state_from = slot;
    if (is_snapshot(cache, slot))
        cache->snapshots[slot].n_readers++;
}

static bool take_state(int32_t *slot, struct cache *cache)
{
    if (cache->n_free_states == 0)
        return !cache->recurrent;
    *slot = cache->free_states[--cache->n_free_states];
    return true;
}

static void return_state(int32_t slot, struct cache *cache)
{
    if (slot != STATE_NONE)
        cache->free_states[cache->n_free_states++] = slot;
}

/* Takes the longest prefix that can be started from, and returns how many tokens have pages. */
static int adopt_prefix(struct context *context, struct cache *cache, const int32_t *tokens,
                        int n_tokens)
{
    uint64_t prefix = context->prefix;
    int32_t start = STATE_NONE;
    int n_found = 0;
    int n_gone = 0; /* from this entry on, the window's pages were all found */

    while (n_found < n_tokens / PAGE_TOKENS) {
        const int32_t *next = tokens + (size_t)n_found * PAGE_TOKENS;
        uint64_t parent = prefix;
        int32_t page = pages_find(cache->pages, &prefix, next);

        if (page == PAGE_NONE)
            break;
        if (!window_find(&context->window, &cache->windows, n_found, parent, next))
            n_gone = n_found + 1;
        context->pages[n_found++] = page;

        int32_t snapshot = snapshot_find(cache, prefix);

        if ((!cache->recurrent || snapshot != STATE_NONE) &&
            page_first_seen(n_found * PAGE_TOKENS, cache->windows.width) >= n_gone) {
            context->n_pages = context->n_indexed = n_found;
            context->prefix = prefix;
            start = snapshot;
        }
    }
    for (int i = 0; i < context->n_pages; i++)
        pages_retain(cache->pages, context->pages[i]);
    window_adopt(&context->window, &cache->windows, context->n_pages);
    context->n_computed = context->n_pages * PAGE_TOKENS;
    set_state_from(context, cache, start);
    return n_found * PAGE_TOKENS;
}

/* Whether it could grow to N_TOKENS, and leave N_SPARE pages in each pool. */
static bool has_room(const struct context *context, const struct cache *cache, int n_tokens,
                     int n_spare)
{
    if (pages_for(n_tokens) - context->n_pages + n_spare > pages_n_available(cache->pages))
        return false;
    return cache->windows.width == 0 || context_n_missing(context, cache, n_tokens) + n_spare <=
                                            pages_n_available(cache->windows.pages);
}

bool context_open(struct context *context, struct cache *cache, const struct context_demand *demand)
{
    *context = (struct context){
        .pages = xcalloc((size_t)pages_for(demand->max_tokens), sizeof *context->pages),
        .overlay = demand->overlay,
        .prefix = prefix_root(demand->overlay),
        .state = STATE_NONE,
        .state_from = STATE_NONE,
    };
    window_open(&context->window, &cache->windows, demand->max_tokens);

    int n_found =
        cache->share ? adopt_prefix(context, cache, demand->tokens, demand->n_shareable) : 0;

    if (!has_room(context, cache, demand->n_tokens, demand->n_spare_pages) ||
        !take_state(&context->state, cache)) {
        context_close(context, cache);
        return false;
    }
    if (cache->share) {
        context->forks[0] = n_found;
        context->forks[1] =
            MIN(demand->n_followed, demand->n_shareable) / PAGE_TOKENS * PAGE_TOKENS;
    }
    return context_grow(context, cache, demand->n_tokens);
}

void context_close(struct context *context, struct cache *cache)
{
    if (!context_is_open(context))
        return;
    /* Tail first, so that a shared head is the last to be evicted. */
    while (context->n_pages > 0)
        pages_release(cache->pages, context->pages[--context->n_pages]);
    window_close(&context->window, &cache->windows);
    set_state_from(context, cache, STATE_NONE);
    return_state(context->state, cache);
    free(context->pages);
    memset(context, 0, sizeof *context);
}

bool context_grow(struct context *context, struct cache *cache, int n_tokens)
{
    window_slide(&context->window, &cache->windows, context->n_computed, context->forks);
    if (!has_room(context, cache, n_tokens, 0))
        return false;
    window_extend(&context->window, &cache->windows, context_n_missing(context, cache, n_tokens));
    while (context->n_pages < pages_for(n_tokens))
        context->pages[context->n_pages++] = pages_take(cache->pages);
    return true;
}

int context_cut_span(const struct context *context, const struct cache *cache, int n_rows)
{
    n_rows = MIN(n_rows, context_reach(context, cache) - context->n_computed);
    for (int i = 0; i < 2 && cache->n_snapshots > 0; i++)
        if (context->forks[i] > context->n_computed)
            n_rows = MIN(n_rows, context->forks[i] - context->n_computed);
    return n_rows;
}

/* A new snapshot at a fork, where one can be had; else the context's own slot. */
static int32_t choose_state_out(const struct context *context, struct cache *cache)
{
    int end = context->n_computed;
    bool at_fork = (end == context->forks[0] || end == context->forks[1]) &&
                   end == context->n_indexed * PAGE_TOKENS;

    if (!at_fork || snapshot_find(cache, context->prefix) != STATE_NONE)
        return context->state;

    int32_t slot = snapshot_claim(cache, context->prefix);

    return slot == STATE_NONE ? context->state : slot;
}

struct span context_advance(struct context *context, struct cache *cache, const int32_t *tokens,
                            int n_final, int n_settled, int n_draft)
{
    struct span span = {
        .n_rows = n_settled + n_draft,
        .position = context->n_computed,
        .pages = context->pages,
        .window_pages = context->window.pages,
        .state_in = context->state_from,
        .n_settled = n_settled,
        .overlay = context->overlay,
    };

    context->n_computed += n_settled;

    int n_full = cache->share ? MIN(context->n_computed, n_final) / PAGE_TOKENS : 0;

    while (context->n_indexed < n_full) {
        int index = context->n_indexed++;
        const int32_t *next = tokens + (size_t)index * PAGE_TOKENS;

        window_publish(&context->window, &cache->windows, index, context->prefix, next);
        pages_publish(cache->pages, &context->prefix, next, context->pages[index]);
    }
    span.state_out = choose_state_out(context, cache);
    set_state_from(context, cache, span.state_out);
    return span;
}

void context_accept(struct context *context, const struct cache *cache, int n_tokens)
{
    if (!cache->recurrent)
        context->n_computed = n_tokens;
}

void context_rewind(struct context *context)
{
    context->n_computed = 0;
    context->state_from = STATE_NONE;
}

bool context_branch(struct context *branch, const struct context *context, struct cache *cache)
{
    *branch = *context;
    return take_state(&branch->state, cache);
}

void context_end_branch(struct context *branch, struct cache *cache)
{
    return_state(branch->state, cache);
}
