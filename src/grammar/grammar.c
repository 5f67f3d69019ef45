#include "grammar/grammar.h"

#include <stdlib.h>

#include "grammar/pattern.h"
#include "grammar/schema.h"
#include "grammar/spell.h"
#include "grammar/states.h"

enum {
    MAX_CACHE_BYTES = 64 << 20,
    N_BYTES = 256,
};

/* What has been worked out for a state. It can always be worked out again. */
struct cache {
    uint32_t *after; /* [N_BYTES]: 1 more than the state after each byte, or 0 */
    uint32_t *mask;
    bool is_mask_empty;
};

struct grammar {
    struct machine machine;
    struct states states;
    struct cache *caches;
    size_t n_caches, capacity, cache_bytes;
};

static struct grammar *begin(struct workshop *shop)
{
    struct grammar *grammar = xcalloc(1, sizeof *grammar);

    machine_init(&grammar->machine, shop);
    return grammar;
}

/* The machine has been pruned. */
static int finish(struct grammar **out, struct grammar *grammar, struct workshop *shop,
                  uint32_t start)
{
    if (machine_is_dead(&grammar->machine, start))
        workshop_fail(shop, "no text fits it");
    arena_free(&shop->arena);
    if (shop->failed) {
        grammar_free(grammar);
        return -1;
    }
    states_init(&grammar->states, &grammar->machine, start);
    *out = grammar;
    return 0;
}

int grammar_from_pattern(struct grammar **out, const char *pattern, size_t length,
                         struct error *err)
{
    struct workshop shop = {err};
    struct grammar *grammar = begin(&shop);
    struct dfa dfa = pattern_compile(&shop, pattern, length, PATTERN_WHOLE);
    uint32_t start = spell_dfa(&grammar->machine, dfa, SPELL_PLAIN, MACHINE_RETURN);

    machine_prune(&grammar->machine);
    return finish(out, grammar, &shop, start);
}

int grammar_from_choices(struct grammar **out, const struct json *choices, struct error *err)
{
    struct workshop shop = {err};
    struct grammar *grammar = begin(&shop);
    struct machine *machine = &grammar->machine;
    uint32_t start = MACHINE_DEAD;

    json_for_each (choice, choices) {
        uint32_t rest = MACHINE_RETURN;

        for (size_t i = choice->length; i-- > 0;)
            rest = machine_byte(machine, (uint8_t)choice->text[i], (uint8_t)choice->text[i], rest);
        start = machine_either(machine, start, rest);
    }
    machine_prune(machine);
    return finish(out, grammar, &shop, start);
}

int grammar_from_schema(struct grammar **out, const struct json *schema, struct error *err)
{
    struct workshop shop = {err};
    struct grammar *grammar = begin(&shop);

    return finish(out, grammar, &shop, schema_compile(&grammar->machine, schema));
}

static void drop_caches(struct grammar *grammar)
{
    for (size_t i = 0; i < grammar->n_caches; i++) {
        free(grammar->caches[i].after);
        free(grammar->caches[i].mask);
    }
    grammar->n_caches = grammar->cache_bytes = 0;
}

void grammar_free(struct grammar *grammar)
{
    if (!grammar)
        return;
    drop_caches(grammar);
    free(grammar->caches);
    states_release(&grammar->states);
    machine_release(&grammar->machine);
    free(grammar);
}

static struct cache *cache_of(struct grammar *grammar, uint32_t state)
{
    ARRAY_GROW(grammar->caches, grammar->capacity, (size_t)state + 1);
    while (grammar->n_caches <= state)
        grammar->caches[grammar->n_caches++] = (struct cache){0};

    struct cache *cache = &grammar->caches[state];

    if (!cache->after) {
        cache->after = xcalloc(N_BYTES, sizeof *cache->after);
        grammar->cache_bytes += N_BYTES * sizeof *cache->after;
    }
    return cache;
}

/* A state and its `after`, which never moves. */
struct position {
    uint32_t state;
    uint32_t *after;
};

static inline struct position position_of(struct grammar *grammar, uint32_t state)
{
    if (state < grammar->n_caches && grammar->caches[state].after)
        return (struct position){state, grammar->caches[state].after};
    return (struct position){state, cache_of(grammar, state)->after};
}

static inline uint32_t step(struct grammar *grammar, struct position from, uint8_t byte)
{
    if (from.after[byte] == 0) {
        struct range same;
        uint32_t next = states_step(&same, &grammar->states, from.state, byte);

        for (int32_t i = same.first; i <= same.last; i++)
            from.after[i] = next + 1;
    }
    return from.after[byte] - 1;
}

uint32_t grammar_read(struct grammar *grammar, uint32_t state, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (grammar->cache_bytes > 2 * MAX_CACHE_BYTES)
            drop_caches(grammar);
        state = step(grammar, position_of(grammar, state), (uint8_t)text[i]);
    }
    return state;
}

bool grammar_accepts(const struct grammar *grammar, uint32_t state)
{
    return states_accepts(&grammar->states, state);
}

bool grammar_continues(const struct grammar *grammar, uint32_t state)
{
    return states_continues(&grammar->states, state);
}

/* MASK has a bit to spare, for the nodes at which no token ends. */
static void walk_lexicon(uint32_t *mask, struct grammar *grammar, uint32_t state,
                         const struct lexicon *lexicon)
{
    struct position *path = xcalloc(lexicon->max_depth + 1, sizeof *path);

    path[0] = position_of(grammar, state);
    for (size_t i = 0; i < lexicon->n_nodes;) {
        struct lexicon_node node = lexicon->nodes[i];
        uint32_t next = step(grammar, path[node.depth], node.byte);

        if (next == GRAMMAR_DEAD) {
            i = node.after;
            continue;
        }
        mask[node.token / 32] |= 1U << node.token % 32;
        path[node.depth + 1] = position_of(grammar, next);
        i++;
    }
    mask[lexicon->n_tokens / 32] &= ~(1U << lexicon->n_tokens % 32);
    free(path);
}

const uint32_t *grammar_mask(struct grammar *grammar, uint32_t state, const struct lexicon *lexicon)
{
    if (!cache_of(grammar, state)->mask) {
        size_t n_words = (size_t)lexicon->n_tokens / 32 + 1;
        uint32_t *mask = xcalloc(n_words, sizeof *mask);
        uint32_t any = 0;

        if (grammar->cache_bytes > MAX_CACHE_BYTES)
            drop_caches(grammar);
        walk_lexicon(mask, grammar, state, lexicon);
        for (size_t i = 0; i < n_words; i++)
            any |= mask[i];
        grammar->caches[state].mask = mask;
        grammar->caches[state].is_mask_empty = !any;
        grammar->cache_bytes += n_words * sizeof *mask;
    }
    return grammar->caches[state].is_mask_empty ? NULL : grammar->caches[state].mask;
}

size_t grammar_bytes(const struct grammar *grammar)
{
    return grammar->states.n_bytes + grammar->cache_bytes;
}
