/* A pattern's pieces to an automaton that may be in many places at once, and from the sets of those
 * places to a deterministic one. */
#include "grammar/pattern.h"

#include <stdlib.h>
#include <string.h>

enum {
    STEPS_PER_PLACE = 200,
    MATCHED = 0, /* the place after the whole pattern */
};

/* PIECE_CHOICE goes on to both `next` and `other`. */
struct place {
    enum piece_kind kind;
    struct charset set;
    uint32_t next, other;
    uint64_t seen_in; /* the number of a closure */
};

struct places {
    uint32_t *numbers;
    size_t count, capacity;
};

struct nfa {
    struct workshop *shop;
    struct place *places;
    size_t n_places, capacity;

    uint64_t n_closures;
    struct places stack, key, borders;
};

static void push(struct places *list, uint32_t number)
{
    ARRAY_GROW(list->numbers, list->capacity, list->count + 1);
    list->numbers[list->count++] = number;
}

static uint32_t add_place(struct nfa *nfa, struct place place)
{
    ARRAY_GROW(nfa->places, nfa->capacity, nfa->n_places + 1);
    nfa->places[nfa->n_places] = place;
    return (uint32_t)nfa->n_places++;
}

static uint32_t add_fork(struct nfa *nfa, uint32_t next, uint32_t other)
{
    return add_place(nfa, (struct place){PIECE_CHOICE, .next = next, other});
}

/* Returns the place before PIECE, which NEXT follows. */
static uint32_t add_piece(struct nfa *nfa, const struct piece *piece, uint32_t next);

static uint32_t add_repeat(struct nfa *nfa, const struct piece *repeat, uint32_t next)
{
    uint32_t start = next;

    if (repeat->max == UNBOUNDED) {
        start = add_fork(nfa, next, next);

        uint32_t body = add_piece(nfa, repeat->last_part, start);

        nfa->places[start].other = body;
    } else {
        for (uint32_t i = repeat->min; i < repeat->max && !nfa->shop->failed; i++)
            start = add_fork(nfa, next, add_piece(nfa, repeat->last_part, start));
    }
    for (uint32_t i = 0; i < repeat->min && !nfa->shop->failed; i++)
        start = add_piece(nfa, repeat->last_part, start);
    return start;
}

static uint32_t add_piece(struct nfa *nfa, const struct piece *piece, uint32_t next)
{
    const struct piece *part = piece->last_part;
    uint32_t start = next;

    if (!workshop_spend(nfa->shop, STEPS_PER_PLACE))
        return next;
    switch (piece->kind) {
    case PIECE_SEQUENCE:
        for (; part; part = part->previous)
            start = add_piece(nfa, part, start);
        return start;
    case PIECE_CHOICE:
        for (start = add_piece(nfa, part, next); (part = part->previous);)
            start = add_fork(nfa, start, add_piece(nfa, part, next));
        return start;
    case PIECE_REPEAT:
        return add_repeat(nfa, piece, next);
    default:
        return add_place(nfa, (struct place){piece->kind, piece->set, next});
    }
}

static int compare_numbers(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

static void sort(struct nfa *nfa, uint32_t *numbers, size_t count)
{
    if (count > 1 && workshop_spend(nfa->shop, 16 * count))
        qsort(numbers, count, sizeof *numbers, compare_numbers);
}

/* Follows all that reads no character from the places on the stack. Returns whether that reaches
 * the end of the pattern; unless AT_END, it lists in `key` the places that wait for a character or
 * for the end. */
static bool close_over(struct nfa *nfa, bool at_start, bool at_end)
{
    uint64_t closure = ++nfa->n_closures;

    while (nfa->stack.count > 0) {
        uint32_t number = nfa->stack.numbers[--nfa->stack.count];
        struct place *place = &nfa->places[number];

        if (place->seen_in == closure || !workshop_spend(nfa->shop, 4))
            continue;
        place->seen_in = closure;
        if (place->kind == PIECE_CHOICE)
            push(&nfa->stack, place->other);
        if (place->kind == PIECE_CHOICE || (place->kind == PIECE_START && at_start) ||
            (place->kind == PIECE_END && at_end))
            push(&nfa->stack, place->next);
        else if (!at_end && place->kind != PIECE_START)
            push(&nfa->key, number);
    }
    return nfa->places[MATCHED].seen_in == closure;
}

/* A state's key is whether it is the first, and then its places in order. */
static size_t make_key(struct nfa *nfa, bool at_start)
{
    nfa->key.count = 0;
    push(&nfa->key, at_start);
    close_over(nfa, at_start, false);
    sort(nfa, nfa->key.numbers + 1, nfa->key.count - 1);
    return nfa->key.count * sizeof(uint32_t);
}

/* Between two borders, all characters lead to the same places. */
static void list_borders(struct nfa *nfa, const uint32_t *places, size_t n_places)
{
    nfa->borders.count = 0;
    for (size_t i = 0; i < n_places; i++) {
        struct charset set = nfa->places[places[i]].set;

        for (size_t j = 0; j < set.count && workshop_spend(nfa->shop, 8); j++) {
            push(&nfa->borders, (uint32_t)set.ranges[j].first);
            push(&nfa->borders, (uint32_t)set.ranges[j].last + 1);
        }
    }
    sort(nfa, nfa->borders.numbers, nfa->borders.count);
}

static bool expand(struct dfa_search *search, const void *key, size_t size, void *context)
{
    struct nfa *nfa = context;
    const uint32_t *places = (const uint32_t *)key + 1;
    size_t n_places = size / sizeof *places - 1;

    list_borders(nfa, places, n_places);
    for (size_t i = 1; i < nfa->borders.count; i++) {
        const uint32_t *borders = nfa->borders.numbers;
        struct range on = {(int32_t)borders[i - 1], (int32_t)borders[i] - 1};

        if (on.first > on.last || !workshop_spend(nfa->shop, 4 * n_places))
            continue;
        for (size_t j = 0; j < n_places; j++)
            if (charset_has(nfa->places[places[j]].set, on.first))
                push(&nfa->stack, nfa->places[places[j]].next);

        size_t next_size = make_key(nfa, false);

        if (nfa->key.count > 1)
            dfa_add_edge(search, on, nfa->key.numbers, next_size);
    }
    for (size_t i = 0; i < n_places; i++)
        push(&nfa->stack, places[i]);
    return close_over(nfa, places[-1], true);
}

struct dfa pattern_compile(struct workshop *shop, const char *text, size_t length,
                           enum pattern_reach reach)
{
    const struct piece any = {PIECE_CHARACTER, CHARSET({0, MAX_CHARACTER})};
    const struct piece margin = {PIECE_REPEAT, .max = reach == PATTERN_WHOLE ? 0 : UNBOUNDED,
                                 .last_part = &any};
    const struct piece *pattern = pattern_parse(shop, text, length);
    struct nfa nfa = {shop};
    uint32_t start = add_place(&nfa, (struct place){PIECE_CHARACTER});

    start = add_piece(&nfa, &margin, add_piece(&nfa, pattern, add_piece(&nfa, &margin, start)));
    push(&nfa.stack, start);

    size_t size = make_key(&nfa, true);
    struct dfa dfa = dfa_explore(shop, nfa.key.numbers, size, expand, &nfa);

    free(nfa.places);
    free(nfa.stack.numbers);
    free(nfa.key.numbers);
    free(nfa.borders.numbers);
    return dfa;
}

struct dfa pattern_builtin(struct workshop *shop, const char *text)
{
    return pattern_compile(shop, text, strlen(text), PATTERN_WHOLE);
}
