/* A machine made deterministic as it is used. A state is the set of nodes that wait for a byte,
 * each with a frame: the set of calls that its rule returns to, each with a frame of its own.
 * Equal sets get one number. All calls of a rule at one place in the text share a frame, so a
 * state stays small however ambiguous the schema is. */
#ifndef ALIGN_GRAMMAR_STATES_H
#define ALIGN_GRAMMAR_STATES_H

#include "grammar/machine.h"

struct thread {
    uint32_t node, frame;
    uint32_t count; /* in a frame: the how-manieth call of `node` this is */
};

struct thread_list {
    struct thread *threads;
    size_t count, capacity;
};

struct states {
    const struct machine *machine;
    struct map sets, frames; /* from sorted threads; a number is a place in the map */
    size_t n_bytes;

    /* For working out one state. */
    struct thread_list pending, waiting;
    struct open_frame *open;
    size_t n_open, open_capacity;
    struct visit *visits;
    size_t n_visits, visits_capacity;
    struct mark *marks; /* for each node */
    uint64_t round;
};

/* State 0 is dead, and state 1 is before START, which must not be dead. */
void states_init(struct states *states, const struct machine *machine, uint32_t start);
void states_release(struct states *states);

/* The state after BYTE. *SAME is set to bytes around it that lead to that state too. */
uint32_t states_step(struct range *same, struct states *states, uint32_t state, uint8_t byte);

bool states_accepts(const struct states *states, uint32_t state);
bool states_continues(const struct states *states, uint32_t state);

#endif
