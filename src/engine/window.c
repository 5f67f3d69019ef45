#include "engine/window.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"

void window_pool_init(struct window_pool *pool, const struct engine_model *model, bool scatter)
{
    int width = model->backend->info.window;
    int n_least = window_min_pages(width);

    *pool = (struct window_pool){
        .pages =
            pages_new(model->n_window_pages, model->n_idle_pages, WINDOW_N_KEPT * n_least, scatter),
        .width = width,
        .max_held = MIN(model->n_window_pages, n_least + pages_for(model->limits.max_rows)),
    };
}

void window_pool_release(struct window_pool *pool)
{
    pages_free(pool->pages);
}

int window_reach(const struct window_pool *pool, int position)
{
    if (pool->width == 0)
        return INT_MAX;
    return (page_first_seen(position, pool->width) + pool->max_held) * PAGE_TOKENS;
}

void window_open(struct window *window, const struct window_pool *pool, int max_tokens)
{
    *window = (struct window){0};
    if (pool->width > 0)
        window->pages = xcalloc((size_t)pages_for(max_tokens), sizeof *window->pages);
}

static void give_all_back(struct window *window, struct window_pool *pool)
{
    while (window->end > window->first)
        pages_release(pool->pages, window->pages[--window->end]);
    window->first = window->end = 0;
}

void window_close(struct window *window, struct window_pool *pool)
{
    give_all_back(window, pool);
    free(window->pages);
}

bool window_find(struct window *window, const struct window_pool *pool, int index, uint64_t prefix,
                 const int32_t *tokens)
{
    if (pool->width == 0)
        return true;
    window->pages[index] = pages_find(pool->pages, &prefix, tokens);
    return window->pages[index] != PAGE_NONE;
}

void window_adopt(struct window *window, struct window_pool *pool, int n_pages)
{
    if (pool->width == 0)
        return;
    window->first = page_first_seen(n_pages * PAGE_TOKENS, pool->width);
    window->end = n_pages;
    for (int i = 0; i < window->first; i++)
        window->pages[i] = PAGE_NONE;
    for (int i = window->first; i < window->end; i++)
        pages_retain(pool->pages, window->pages[i]);
}

void window_publish(const struct window *window, struct window_pool *pool, int index,
                    uint64_t prefix, const int32_t *tokens)
{
    if (index >= window->first && index < window->end)
        pages_publish(pool->pages, &prefix, tokens, window->pages[index]);
}

static bool is_seen_from(const struct window_pool *pool, int index, int fork)
{
    return index >= page_first_seen(fork, pool->width) && index < fork / PAGE_TOKENS;
}

void window_slide(struct window *window, struct window_pool *pool, int position, const int forks[2])
{
    int first = page_first_seen(position, pool->width);

    if (first < window->first)
        give_all_back(window, pool);
    for (; window->first < first; window->first++) {
        int32_t *page = &window->pages[window->first];

        if (is_seen_from(pool, window->first, forks[0]) ||
            is_seen_from(pool, window->first, forks[1]))
            pages_keep(pool->pages, *page);
        pages_release(pool->pages, *page);
        *page = PAGE_NONE;
    }
}

int window_n_missing(const struct window *window, const struct window_pool *pool, int position,
                     int n_tokens)
{
    if (pool->width == 0)
        return 0;

    int end = page_first_seen(position, pool->width) < window->first ? 0 : window->end;

    return MAX(0, pages_for(MIN(n_tokens, window_reach(pool, position))) - end);
}

void window_extend(struct window *window, struct window_pool *pool, int n_pages)
{
    for (int i = 0; i < n_pages; i++)
        window->pages[window->end++] = pages_take(pool->pages);
}
