/* Where to cut a plan between cards. It works from estimates, before anything is loaded. */
#ifndef ALIGN_RUNTIME_CUT_H
#define ALIGN_RUNTIME_CUT_H

#include "plan/backend.h"

enum {
    CUT_TYPICAL_TOKENS = 2048
};

struct cut_demand {
    const struct plan *plan;
    const struct backend_options *options;
    struct backend_limits limits;
    int n_tokens; /* of a sequence */
    int n_cards;
    size_t free_bytes[BACKEND_MAX_CARDS];
};

struct cut {
    int n_slices; /* fewer than the cards only if the plan has no more places */
    int starts[BACKEND_MAX_CARDS + 1]; /* each slice's first operation, and then the plan's end */
    double n_sequences; /* that the fullest card has room for; negative if the weights do not fit */
};

/* The cut that leaves room for the most sequences. */
struct cut cut_balance(const struct cut_demand *demand);

/* The keys, values and states of a sequence of N_TOKENS. */
double cut_sequence_bytes(const struct plan *plan, enum dtype kv_dtype, int n_tokens);

#endif
