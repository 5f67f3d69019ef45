/* Deterministic automata over characters. Patterns, lengths and the bounds of numbers all become
 * these, so that any of them can be combined. They may have dead ends. */
#ifndef ALIGN_GRAMMAR_DFA_H
#define ALIGN_GRAMMAR_DFA_H

#include "base/map.h"
#include "grammar/charset.h"

struct dfa_edge {
    struct range on;
    uint32_t to;
};

struct dfa_state {
    const struct dfa_edge *edges; /* ascending */
    size_t n_edges;
    bool accepts;
};

/* It starts in state 0, and lives in the workshop. */
struct dfa {
    const struct dfa_state *states;
    size_t n_states;
};

struct dfa_search;

/* Builds the automaton whose states are the keys that can be reached from START. EXPAND is called
 * once with each, calls dfa_add_edge for ascending characters, and returns whether it accepts. Keys
 * are compared as bytes. */
struct dfa dfa_explore(struct workshop *shop, const void *start, size_t size,
                       bool (*expand)(struct dfa_search *search, const void *key, size_t size,
                                      void *context),
                       void *context);
void dfa_add_edge(struct dfa_search *search, struct range on, const void *key, size_t size);

/* TEXT is valid UTF-8. */
struct dfa dfa_of_text(struct workshop *shop, const char *text, size_t length);

struct dfa dfa_intersect(struct workshop *shop, struct dfa a, struct dfa b);
struct dfa dfa_invert(struct workshop *shop, struct dfa dfa);

#define UNBOUNDED UINT32_MAX

/* Its texts of MIN to MAX characters. */
struct dfa dfa_limit_length(struct workshop *shop, struct dfa dfa, uint32_t min, uint32_t max);

#endif
