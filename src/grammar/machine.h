/* An automaton over bytes, with calls, so that it can nest. It may be in many nodes at once.
 *
 * It is built backwards: each function takes the node that follows, and returns the one before. A
 * rule is the first node of a path that ends in MACHINE_RETURN. A rule that is called must read a
 * byte before it returns, and before it calls itself. */
#ifndef ALIGN_GRAMMAR_MACHINE_H
#define ALIGN_GRAMMAR_MACHINE_H

#include "grammar/dfa.h"

enum node_kind {
    NODE_DEAD,
    NODE_RETURN,
    NODE_BYTE, /* from `min` to `max` */
    NODE_FORK, /* to `next` and to `other` */
    NODE_CALL, /* the rule `other`, from `min` to `max` times */
};

enum {
    MACHINE_DEAD = NODE_DEAD,
    MACHINE_RETURN = NODE_RETURN,
};

struct node {
    enum node_kind kind;
    uint32_t next, other;
    uint32_t min, max;
};

struct machine {
    struct node *nodes;
    size_t n_nodes, capacity;

    /* While it is being built. */
    struct workshop *shop;
    struct map spellings; /* the rule for each set of characters */
};

void machine_init(struct machine *machine, struct workshop *shop);
void machine_release(struct machine *machine);

uint32_t machine_byte(struct machine *machine, uint8_t first, uint8_t last, uint32_t next);
uint32_t machine_text(struct machine *machine, const char *text, uint32_t next);
uint32_t machine_either(struct machine *machine, uint32_t a, uint32_t b);
uint32_t machine_call(struct machine *machine, uint32_t rule, uint32_t min, uint32_t max,
                      uint32_t next);

/* A node for others to lead to, before it is known where it leads. */
uint32_t machine_reserve(struct machine *machine);
void machine_define(struct machine *machine, uint32_t reserved, uint32_t next);

/* Ends the building: every node from which no text reaches a return becomes NODE_DEAD. */
void machine_prune(struct machine *machine);

static inline bool machine_is_dead(const struct machine *machine, uint32_t node)
{
    return machine->nodes[node].kind == NODE_DEAD;
}

#endif
