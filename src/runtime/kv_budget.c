#include "runtime/kv_budget.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "base/number.h"

enum {
    IDLE_BYTES = 16 << 20, /* of host memory that may hold prefixes which nobody is using */
    TYPICAL_PAGES = 32,    /* of a sequence, when states compete with pages */
    MAX_PAGES = 1 << 24,
    MAX_DRAFT_STATES = 64,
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

int kv_budget_divide(uint64_t *out, struct engine_model *models, int n_models,
                     const struct kv_demand *demand, struct error *err)
{
    uint64_t page_bytes = 0;

    for (int i = 0; i < n_models; i++)
        page_bytes += models[i].backend->info.page_bytes;
    page_bytes = MAX(page_bytes, 1); /* a model may have no attention layer at all */

    uint64_t one_state = state_bytes(models, n_models, 1);

    if (demand->max_bytes < one_state + page_bytes)
        return error_set(err, STATUS_TRY_LATER,
                         "%s of KV memory is too little: the shortest request needs %s; raise "
                         "--kv-memory or free some memory",
                         number_format_size(demand->max_bytes).text,
                         number_format_size(one_state + page_bytes).text);

    uint64_t n_typical = demand->max_bytes / (one_state + TYPICAL_PAGES * page_bytes);
    uint64_t n_states = MAX(1, MIN(n_typical, (uint64_t)engine_states_wanted(demand->config)));
    uint64_t all_states = state_bytes(models, n_models, n_states);
    uint64_t n_longest = size_ceil_div((size_t)models[0].limits.max_positions, PAGE_TOKENS);
    uint64_t n_usual = size_ceil_div((size_t)demand->max_seq_len, PAGE_TOKENS);
    uint64_t n_wanted = MAX(n_longest, ((uint64_t)demand->config->n_slots + 1) * n_usual);
    uint64_t n_pages = MIN(MIN(n_wanted, MAX_PAGES), (demand->max_bytes - all_states) / page_bytes);

    for (int i = 0; i < n_models; i++) {
        const struct backend_info *info = &models[i].backend->info;

        models[i].n_pages = (int)n_pages;
        models[i].n_states = info->state_bytes > 0 ? (int)states_of(i, n_states) : 0;
        models[i].n_idle_pages = (int)(info->host_memory ? IDLE_BYTES / page_bytes : n_pages);
    }
    *out = n_pages * page_bytes + all_states;
    return 0;
}
