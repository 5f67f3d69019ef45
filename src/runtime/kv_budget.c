#include "runtime/kv_budget.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "base/number.h"
#include "engine/window.h"

enum {
    IDLE_BYTES = 16 << 20, /* of host memory that may hold prefixes which nobody is using */
    TYPICAL_PAGES = 32,    /* of a sequence, when states compete with pages */
    MAX_PAGES = 1 << 24,
    MAX_DRAFT_STATES = 64,
};

/* One of the two pools of pages. Every model has as many pages in it as the others. */
struct pool {
    uint64_t page_bytes; /* over the models; 0 if no layer is of this kind */
    uint64_t n_wanted;   /* no more than all slots could fill */
    uint64_t n_for_one;  /* that one sequence of max_seq_len needs */
};

/* A draft model needs a second slot for each sequence while it guesses. */
static uint64_t states_of(int model, uint64_t n_states)
{
    return model == 0 ? n_states : MIN(2 * n_states, MAX_DRAFT_STATES);
}

static uint64_t state_bytes(const struct engine_model *models, int n_models, uint64_t n_states)
{
    uint64_t bytes = 0;

    for (int i = 0; i < n_models; i++)
        bytes += states_of(i, n_states) * models[i].backend->info.state_bytes;
    return bytes;
}

static void size_pools(struct pool *full, struct pool *windowed, const struct engine_model *models,
                       int n_models, const struct kv_demand *demand)
{
    const struct backend_limits *limits = &models[0].limits;
    uint64_t n_slots = (uint64_t)demand->config->n_slots;
    uint64_t n_longest = size_ceil_div((size_t)limits->max_positions, PAGE_TOKENS);
    int window = 0;

    for (int i = 0; i < n_models; i++) {
        full->page_bytes += models[i].backend->info.page_bytes;
        windowed->page_bytes += models[i].backend->info.window_page_bytes;
        window = MAX(window, models[i].backend->info.window);
    }
    full->n_for_one = size_ceil_div((size_t)demand->max_seq_len, PAGE_TOKENS);
    full->n_wanted = MIN(MAX(n_longest, (n_slots + 1) * full->n_for_one), MAX_PAGES);

    /* Each slot holds a window and a draft, and two prompts may be under way in one step. */
    uint64_t n_window = (uint64_t)window_min_pages(window);
    uint64_t n_held = (n_slots + WINDOW_N_KEPT) * (n_window + pages_for(ENGINE_MAX_DRAFT_TOKENS));

    windowed->n_for_one = MIN(n_window, full->n_for_one);
    windowed->n_wanted = MIN(n_held + 2 * (uint64_t)pages_for(limits->max_rows), full->n_wanted);
}

/* Short sequences need as many pages in one pool as in the other, and long ones mostly need those
 * of the full layers. So the windows get what a sequence of max_seq_len leaves, or half of BYTES if
 * that one cannot fit anyway, but never more pages than the full layers have. */
static uint64_t window_share(const struct pool *full, const struct pool *windowed, uint64_t bytes)
{
    if (windowed->page_bytes == 0)
        return 0;

    uint64_t full_bytes = full->n_for_one * full->page_bytes;
    bool one_fits = full_bytes + windowed->n_for_one * windowed->page_bytes <= bytes;
    uint64_t n_left = (one_fits ? bytes - full_bytes : bytes / 2) / windowed->page_bytes;
    uint64_t n_equal = bytes / (full->page_bytes + windowed->page_bytes);

    return MIN(MAX(n_left, windowed->n_for_one), MIN(n_equal, windowed->n_wanted));
}

int kv_budget_divide(uint64_t *out, struct engine_model *models, int n_models,
                     const struct kv_demand *demand, struct error *err)
{
    struct pool full = {0};
    struct pool windowed = {0};

    size_pools(&full, &windowed, models, n_models, demand);

    /* A model may have no attention layer at all. */
    uint64_t page_bytes = MAX(full.page_bytes + windowed.page_bytes, 1);
    uint64_t one_state = state_bytes(models, n_models, 1);

    if (demand->max_bytes < one_state + page_bytes)
        return error_set(err, STATUS_TRY_LATER,
                         "%s of KV memory is too little: the shortest request needs %s; raise "
                         "--kv-memory or free some memory",
                         number_format_size(demand->max_bytes).text,
                         number_format_size(one_state + page_bytes).text);

    uint64_t n_typical = demand->max_bytes / (one_state + TYPICAL_PAGES * page_bytes);
    uint64_t n_states = MAX(1, MIN(n_typical, (uint64_t)engine_states_wanted(demand->config)));
    uint64_t bytes = state_bytes(models, n_models, n_states);
    uint64_t n_window_pages = window_share(&full, &windowed, demand->max_bytes - bytes);
    uint64_t n_pages = full.n_wanted;

    bytes += n_window_pages * windowed.page_bytes;
    if (full.page_bytes > 0)
        n_pages = MIN(n_pages, (demand->max_bytes - bytes) / full.page_bytes);
    for (int i = 0; i < n_models; i++) {
        const struct backend_info *info = &models[i].backend->info;

        models[i].n_pages = (int)n_pages;
        models[i].n_window_pages = info->window > 0 ? (int)n_window_pages : 0;
        models[i].n_states = info->state_bytes > 0 ? (int)states_of(i, n_states) : 0;
        models[i].n_idle_pages = (int)(info->host_memory ? IDLE_BYTES / page_bytes : n_pages);
    }
    *out = bytes + n_pages * full.page_bytes;
    return 0;
}
