#include "grammar/dfa.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/utf8.h"

enum {
    STEPS_PER_STATE = 1000, /* which leaves room for about 100,000 */
    STEPS_PER_EDGE = 20,
};

struct dfa_search {
    struct workshop *shop;
    struct map keys;        /* a state's number is its place here */
    struct dfa_edge *edges; /* of the state that is being expanded */
    size_t n_edges, capacity;
};

void dfa_add_edge(struct dfa_search *search, struct range on, const void *key, size_t size)
{
    if (!workshop_spend(search->shop, STEPS_PER_EDGE + size))
        return;

    struct map_entry *entry = map_insert(&search->keys, key, size, NULL);
    uint32_t to = (uint32_t)(entry - search->keys.entries);
    struct dfa_edge *last = search->n_edges ? &search->edges[search->n_edges - 1] : NULL;

    if (last && last->to == to && last->on.last + 1 == on.first) {
        last->on.last = on.last;
        return;
    }
    ARRAY_GROW(search->edges, search->capacity, search->n_edges + 1);
    search->edges[search->n_edges++] = (struct dfa_edge){on, to};
}

static void *keep(struct workshop *shop, const void *items, size_t count, size_t size)
{
    void *copy = workshop_array(shop, count, size);

    return count > 0 ? memcpy(copy, items, count * size) : copy;
}

struct dfa dfa_explore(struct workshop *shop, const void *start, size_t size,
                       bool (*expand)(struct dfa_search *search, const void *key, size_t size,
                                      void *context),
                       void *context)
{
    static const struct dfa_state nothing = {0};
    struct dfa_search search = {shop};
    struct dfa_state *states = NULL;
    size_t capacity = 0;

    map_insert(&search.keys, start, size, NULL);
    for (size_t i = 0; i < search.keys.count && workshop_spend(shop, STEPS_PER_STATE); i++) {
        struct map_entry entry = search.keys.entries[i];

        search.n_edges = 0;
        ARRAY_GROW(states, capacity, i + 1);
        states[i].accepts = expand(&search, entry.key, entry.key_length, context);
        states[i].edges = keep(shop, search.edges, search.n_edges, sizeof *search.edges);
        states[i].n_edges = search.n_edges;
    }

    struct dfa dfa = {&nothing, 1};

    if (!shop->failed)
        dfa =
            (struct dfa){keep(shop, states, search.keys.count, sizeof *states), search.keys.count};
    map_free(&search.keys);
    free(search.edges);
    free(states);
    return dfa;
}

struct dfa dfa_of_text(struct workshop *shop, const char *text, size_t length)
{
    struct dfa_state *states = workshop_array(shop, length + 1, sizeof *states);
    struct dfa_edge *edges = workshop_array(shop, length, sizeof *edges);
    uint32_t count = 0;

    for (size_t at = 0; at < length; count++) {
        int32_t character;

        at += utf8_decode(&character, text + at, length - at);
        edges[count] = (struct dfa_edge){{character, character}, count + 1};
        states[count] = (struct dfa_state){&edges[count], 1};
    }
    states[count].accepts = true;
    return (struct dfa){states, count + 1};
}

struct pair {
    uint32_t a, b;
};

static bool expand_both(struct dfa_search *search, const void *key, size_t size, void *context)
{
    const struct dfa *dfas = context;
    const struct dfa_state *a = &dfas[0].states[((const struct pair *)key)->a];
    const struct dfa_state *b = &dfas[1].states[((const struct pair *)key)->b];

    workshop_spend(search->shop, a->n_edges + b->n_edges);
    for (size_t i = 0, j = 0; i < a->n_edges && j < b->n_edges;) {
        struct dfa_edge x = a->edges[i], y = b->edges[j];
        struct range both = {MAX(x.on.first, y.on.first), MIN(x.on.last, y.on.last)};

        if (both.first <= both.last)
            dfa_add_edge(search, both, &(struct pair){x.to, y.to}, size);
        i += x.on.last == both.last;
        j += y.on.last == both.last;
    }
    return a->accepts && b->accepts;
}

struct dfa dfa_intersect(struct workshop *shop, struct dfa a, struct dfa b)
{
    return dfa_explore(shop, &(struct pair){0}, sizeof(struct pair), expand_both,
                       (struct dfa[]){a, b});
}

/* The state past the last is that of having left the automaton. */
static bool expand_inverse(struct dfa_search *search, const void *key, size_t size, void *context)
{
    const struct dfa *dfa = context;
    uint32_t outside = (uint32_t)dfa->n_states;
    uint32_t number = *(const uint32_t *)key;
    struct dfa_state state = number == outside ? (struct dfa_state){0} : dfa->states[number];
    int32_t next = 0;

    for (size_t i = 0; i < state.n_edges; i++) {
        struct dfa_edge edge = state.edges[i];

        if (next < edge.on.first)
            dfa_add_edge(search, (struct range){next, edge.on.first - 1}, &outside, size);
        dfa_add_edge(search, edge.on, &edge.to, size);
        next = edge.on.last + 1;
    }
    if (next <= MAX_CHARACTER)
        dfa_add_edge(search, (struct range){next, MAX_CHARACTER}, &outside, size);
    return !state.accepts;
}

struct dfa dfa_invert(struct workshop *shop, struct dfa dfa)
{
    return dfa_explore(shop, &(uint32_t){0}, sizeof(uint32_t), expand_inverse, &dfa);
}

struct limit {
    struct dfa dfa;
    uint32_t min, max;
};

/* The key is a state and a length, which is counted only for as long as it matters. */
static bool expand_limited(struct dfa_search *search, const void *key, size_t size, void *context)
{
    const struct limit *limit = context;
    const struct dfa_state *state = &limit->dfa.states[((const struct pair *)key)->a];
    uint32_t length = ((const struct pair *)key)->b;
    uint32_t longer = length + (limit->max != UNBOUNDED || length < limit->min);

    for (size_t i = 0; i < state->n_edges && length < limit->max; i++)
        dfa_add_edge(search, state->edges[i].on, &(struct pair){state->edges[i].to, longer}, size);
    return state->accepts && length >= limit->min;
}

struct dfa dfa_limit_length(struct workshop *shop, struct dfa dfa, uint32_t min, uint32_t max)
{
    if (min == 0 && max == UNBOUNDED)
        return dfa;
    return dfa_explore(shop, &(struct pair){0}, sizeof(struct pair), expand_limited,
                       &(struct limit){dfa, min, max});
}
