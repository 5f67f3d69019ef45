#include "grammar/grammar.h"

#include <stdlib.h>
#include <string.h>

#include "grammar/pattern.h"
#include "grammar/schema.h"
#include "grammar/spell.h"
#include "grammar/states.h"

enum {
    MAX_CACHE_BYTES = 64 << 20,
    N_BYTES = 256,
};

#define NO_ONE_STATE (UINT32_MAX - 1)

/* What has been worked out for a state. It can always be worked out again. */
struct cache {
    uint32_t *after;      /* [N_BYTES]: 1 more than the state after each byte, or 0 */
    uint32_t after_plain; /* the same, after any plain character */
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

/* The state after every run of bytes from RANGES, which end with a zeroed one. */
static uint32_t after_all(struct grammar *grammar, uint32_t state, const struct range *ranges)
{
    if (ranges->last == 0 || state == GRAMMAR_DEAD)
        return state;

    struct position from = position_of(grammar, state);
    uint32_t next = step(grammar, from, (uint8_t)ranges->first);

    for (int32_t byte = ranges->first; byte <= ranges->last; byte++)
        if (step(grammar, from, (uint8_t)byte) != next)
            return NO_ONE_STATE;
    return after_all(grammar, next, ranges + 1);
}

/* The state after every character that a plain token may have. */
static uint32_t after_plain(struct grammar *grammar, uint32_t state)
{
    static const struct range characters[][5] = {
        {{' ', '!'}},
        {{'#', '['}},
        {{']', 0x7f}},
        {{0xc2, 0xdf}, {0x80, 0xbf}},
        {{0xe0, 0xe0}, {0xa0, 0xbf}, {0x80, 0xbf}},
        {{0xe1, 0xec}, {0x80, 0xbf}, {0x80, 0xbf}},
        {{0xed, 0xed}, {0x80, 0x9f}, {0x80, 0xbf}},
        {{0xee, 0xef}, {0x80, 0xbf}, {0x80, 0xbf}},
        {{0xf0, 0xf0}, {0x90, 0xbf}, {0x80, 0xbf}, {0x80, 0xbf}},
        {{0xf1, 0xf3}, {0x80, 0xbf}, {0x80, 0xbf}, {0x80, 0xbf}},
        {{0xf4, 0xf4}, {0x80, 0x8f}, {0x80, 0xbf}, {0x80, 0xbf}},
    };

    if (cache_of(grammar, state)->after_plain == 0) {
        uint32_t next = after_all(grammar, state, characters[0]);

        for (size_t i = 1; i < ARRAY_SIZE(characters) && next != NO_ONE_STATE; i++)
            if (after_all(grammar, state, characters[i]) != next)
                next = NO_ONE_STATE;
        grammar->caches[state].after_plain = next + 1;
    }
    return grammar->caches[state].after_plain - 1;
}

/* If its length alone says whether a plain token fits, sets their bits in MASK. Returns the tokens
 * that are left to try. */
static const struct trie *allow_plain(uint32_t *mask, struct grammar *grammar, uint32_t state,
                                      const struct lexicon *lexicon)
{
    size_t n = 0;

    for (; n < LEXICON_MAX_PLAIN && (state = after_plain(grammar, state)) != GRAMMAR_DEAD; n++)
        if (state == NO_ONE_STATE)
            return &lexicon->all;
    memcpy(mask, lexicon->plain[n], lexicon_mask_words(lexicon) * sizeof *mask);
    return &lexicon->others;
}

static void walk_lexicon(uint32_t *mask, struct grammar *grammar, uint32_t state,
                         const struct lexicon *lexicon)
{
    const struct trie *trie = allow_plain(mask, grammar, state, lexicon);
    struct position *path = xcalloc(lexicon->max_depth + 1, sizeof *path);

    path[0] = position_of(grammar, state);
    for (size_t i = 0; i < trie->count;) {
        struct lexicon_node node = trie->nodes[i];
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
        size_t n_words = lexicon_mask_words(lexicon);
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
