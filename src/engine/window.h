/* The pages of the layers that see only the last few positions. They come from a pool of their own,
 * and a sequence gives each back once its window has passed it. A full page is found again by the
 * prefix that it extends in the other pool, so sequences share these pages too.
 *
 * For a model without such layers the functions do nothing, and set no limit. */
#ifndef ALIGN_ENGINE_WINDOW_H
#define ALIGN_ENGINE_WINDOW_H

#include "engine/engine.h"
#include "engine/pages.h"

enum {
    WINDOW_N_KEPT = 4 /* windows that stay in memory, unused, because sequences part there */
};

struct window_pool {
    struct pages *pages;
    int width;    /* in positions; 0 without such layers */
    int max_held; /* pages of one sequence: its window and its longest span, if there are so many */
};

/* One sequence's page table, of which it holds the entries from `first` to before `end`. */
struct window {
    int32_t *pages;
    int first, end;
};

/* The most pages that one position sees, and so the fewest that a sequence of any length needs. */
static inline int window_min_pages(int width)
{
    return width > 0 ? pages_for(width - 1) + 1 : 0;
}

void window_pool_init(struct window_pool *pool, const struct engine_model *model, bool scatter);
void window_pool_release(struct window_pool *pool);

/* A span that starts at POSITION ends at or before this. */
int window_reach(const struct window_pool *pool, int position);

void window_open(struct window *window, const struct window_pool *pool, int max_tokens);
void window_close(struct window *window, struct window_pool *pool);

/* Looks up entry INDEX, which extends PREFIX by TOKENS. False if that page is no longer there. */
bool window_find(struct window *window, const struct window_pool *pool, int index, uint64_t prefix,
                 const int32_t *tokens);

/* Holds those of the first N_PAGES entries that the next position sees; all were just found. */
void window_adopt(struct window *window, struct window_pool *pool, int n_pages);

/* Offers entry INDEX, which extends PREFIX by TOKENS, to others, unless it has been given back. */
void window_publish(const struct window *window, struct window_pool *pool, int index,
                    uint64_t prefix, const int32_t *tokens);

/* Gives back the pages that POSITION does not see, or all if POSITION has gone back. Those that a
 * sequence would need to start from one of the two FORKS are the last to be used again. */
void window_slide(struct window *window, struct window_pool *pool, int position,
                  const int forks[2]);

/* The pages that are lacking for the rows from POSITION to N_TOKENS, as far as they are in reach.
 */
int window_n_missing(const struct window *window, const struct window_pool *pool, int position,
                     int n_tokens);

/* N_PAGES must be available. */
void window_extend(struct window *window, struct window_pool *pool, int n_pages);

#endif
