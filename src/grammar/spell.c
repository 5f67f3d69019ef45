#include "grammar/spell.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/buffer.h"

/* A way to write numbers with a fixed count of digits, the first of which may have fewer bits. */
struct notation {
    struct range domain;
    int32_t base; /* is taken off first */
    int n_digits, digit_bits;

    /* N_AFTER digits follow this one. */
    uint32_t (*digit)(struct machine *machine, const struct notation *notation, int n_after,
                      struct range digits, uint32_t next);
};

/* The numbers of ON that have N_DIGITS: those under its first leading digit, those under its last,
 * and all under the ones between. */
static uint32_t spell_digits(struct machine *machine, const struct notation *notation, int n_digits,
                             struct range on, uint32_t next)
{
    if (n_digits == 0)
        return next;

    int shift = (n_digits - 1) * notation->digit_bits;
    int32_t rest = (1 << shift) - 1;
    uint32_t start = MACHINE_DEAD;

    for (int32_t first = on.first, last; first <= on.last; first = last + 1) {
        if (first & rest || (first | rest) > on.last)
            last = MIN(first | rest, on.last);
        else
            last = ((on.last + 1) & ~rest) - 1;

        uint32_t tail = spell_digits(machine, notation, n_digits - 1,
                                     (struct range){first & rest, last & rest}, next);

        start =
            machine_either(machine, start,
                           notation->digit(machine, notation, n_digits - 1,
                                           (struct range){first >> shift, last >> shift}, tail));
    }
    return start;
}

static uint32_t spell_range(struct machine *machine, const struct notation *notation,
                            struct range on, uint32_t next)
{
    on.first = MAX(on.first, notation->domain.first) - notation->base;
    on.last = MIN(on.last, notation->domain.last) - notation->base;
    return spell_digits(machine, notation, notation->n_digits, on, next);
}

static uint32_t utf8_digit(struct machine *machine, const struct notation *notation, int n_after,
                           struct range digits, uint32_t next)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    uint8_t mark = n_after + 1 == notation->n_digits ? leads[n_after] : 0x80;

    return machine_byte(machine, mark | (uint8_t)digits.first, mark | (uint8_t)digits.last, next);
}

static uint32_t hex_digit(struct machine *machine, const struct notation *notation, int n_after,
                          struct range digits, uint32_t next)
{
    static const int32_t zeros[] = {'0', 'a' - 10, 'A' - 10};
    uint32_t start = MACHINE_DEAD;

    for (size_t i = 0; i < ARRAY_SIZE(zeros); i++) {
        int32_t first = MAX(digits.first, i == 0 ? 0 : 10);
        int32_t last = MIN(digits.last, i == 0 ? 9 : 15);

        if (first <= last)
            start = machine_either(machine, start,
                                   machine_byte(machine, (uint8_t)(zeros[i] + first),
                                                (uint8_t)(zeros[i] + last), next));
    }
    return n_after + 1 == notation->n_digits ? machine_text(machine, "\\u", start) : start;
}

static uint32_t surrogate_digit(struct machine *machine, const struct notation *notation,
                                int n_after, struct range digits, uint32_t next)
{
    static const struct notation hex = {{0, 0xffff}, 0, 4, 4, hex_digit};
    int32_t zero = n_after ? 0xd800 : 0xdc00;

    (void)notation;
    return spell_range(machine, &hex, (struct range){zero + digits.first, zero + digits.last},
                       next);
}

static const struct notation utf8[] = {
    {{0, 0x7f}, 0, 1, 6, utf8_digit},
    {{0x80, 0x7ff}, 0, 2, 6, utf8_digit},
    {{0x800, 0xd7ff}, 0, 3, 6, utf8_digit},
    {{0xe000, 0xffff}, 0, 3, 6, utf8_digit},
    {{0x10000, MAX_CHARACTER}, 0, 4, 6, utf8_digit},
    {{0}},
};

static const struct notation escapes[] = {
    {{0, 0x1f}, 0, 4, 4, hex_digit},
    {{0x7f, 0xd7ff}, 0, 4, 4, hex_digit},
    {{0xe000, 0xffff}, 0, 4, 4, hex_digit},
    {{0x10000, MAX_CHARACTER}, 0x10000, 2, 10, surrogate_digit},
    {{0}},
};

static uint32_t spell_set(struct machine *machine, const struct notation *notations,
                          struct charset set, uint32_t next)
{
    uint32_t start = MACHINE_DEAD;

    for (size_t i = 0; i < set.count && !machine->shop->failed; i++)
        for (const struct notation *notation = notations; notation->digit; notation++)
            start =
                machine_either(machine, start, spell_range(machine, notation, set.ranges[i], next));
    return start;
}

#define UNESCAPED CHARSET({' ', '!'}, {'#', '['}, {']', MAX_CHARACTER})

static uint32_t spell_json(struct machine *machine, struct charset set)
{
    static const char *const short_escapes[] = {"\"\\\"", "\\\\\\", "\b\\b", "\f\\f",
                                                "\n\\n",  "\r\\r",  "\t\\t"};
    struct charset unescaped = charset_intersect(machine->shop, set, UNESCAPED);
    uint32_t start = spell_set(machine, utf8, unescaped, MACHINE_RETURN);

    for (size_t i = 0; i < ARRAY_SIZE(short_escapes); i++)
        if (charset_has(set, short_escapes[i][0]))
            start = machine_either(machine, start,
                                   machine_text(machine, short_escapes[i] + 1, MACHINE_RETURN));
    return machine_either(machine, start, spell_set(machine, escapes, set, MACHINE_RETURN));
}

uint32_t spell_rule(struct machine *machine, struct charset set, enum spelling spelling)
{
    struct buffer key = {0};
    bool is_new;

    buffer_append_byte(&key, (char)spelling);
    buffer_append(&key, set.ranges, set.count * sizeof *set.ranges);
    workshop_spend(machine->shop, key.length);

    struct map_entry *entry = map_insert(&machine->spellings, key.data, key.length, &is_new);

    if (is_new)
        entry->number = spelling == SPELL_JSON ? spell_json(machine, set)
                                               : spell_set(machine, utf8, set, MACHINE_RETURN);
    buffer_free(&key);
    return (uint32_t)entry->number;
}

/* Most characters of keys and numbers are one byte, and need no call. */
static uint32_t spell_step(struct machine *machine, struct charset set, enum spelling spelling,
                           uint32_t next)
{
    struct range on = set.ranges[0];

    if (set.count == 1 && on.first > '"' && on.last < 0x7f && !charset_has(set, '\\'))
        return machine_byte(machine, (uint8_t)on.first, (uint8_t)on.last, next);
    return machine_call(machine, spell_rule(machine, set, spelling), 1, 1, next);
}

static int compare_edges(const void *left, const void *right)
{
    const struct dfa_edge *a = left, *b = right;

    return a->to != b->to ? (a->to > b->to) - (a->to < b->to) : a->on.first - b->on.first;
}

/* The edges that lead to one state are one step. */
static uint32_t spell_edges(struct machine *machine, const struct dfa_state *state,
                            enum spelling spelling, const uint32_t *nodes)
{
    struct dfa_edge *edges = xcalloc(state->n_edges, sizeof *edges);
    struct range *ranges = xcalloc(state->n_edges, sizeof *ranges);
    uint32_t start = MACHINE_DEAD;
    size_t count = 0;

    for (size_t i = 0; i < state->n_edges; i++)
        edges[i] = state->edges[i];
    qsort(edges, state->n_edges, sizeof *edges, compare_edges);
    for (size_t i = 0; i < state->n_edges; i++) {
        ranges[count++] = edges[i].on;
        if (i + 1 < state->n_edges && edges[i + 1].to == edges[i].to)
            continue;
        start = machine_either(
            machine, start,
            spell_step(machine, (struct charset){ranges, count}, spelling, nodes[edges[i].to]));
        count = 0;
    }
    free(edges);
    free(ranges);
    return start;
}

uint32_t spell_dfa(struct machine *machine, struct dfa dfa, enum spelling spelling, uint32_t next)
{
    uint32_t *nodes = workshop_array(machine->shop, dfa.n_states, sizeof *nodes);

    for (size_t i = 0; i < dfa.n_states; i++)
        nodes[i] = machine_reserve(machine);
    for (size_t i = 0; i < dfa.n_states && !machine->shop->failed; i++) {
        uint32_t onward = spell_edges(machine, &dfa.states[i], spelling, nodes);

        machine_define(
            machine, nodes[i],
            machine_either(machine, onward, dfa.states[i].accepts ? next : MACHINE_DEAD));
    }
    return nodes[0];
}
