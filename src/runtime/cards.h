/* What follows from the memory of a runtime's GPUs: its slots, its pages, or its need for more. */
#ifndef ALIGN_RUNTIME_CARDS_H
#define ALIGN_RUNTIME_CARDS_H

#include "runtime/cut.h"
#include "runtime/kv_budget.h"
#include "runtime/runtime.h"

/* The cards as they were before anything was loaded. */
struct cards {
    const struct runtime *runtime;
    int max_seq_len;
    struct cut_demand demand; /* its free bytes are less the draft models' weights */
};

/* The first two fields are set, and the runtime's backends are open, on GPUs. */
int cards_survey(struct cards *cards, struct error *err);

/* The start-up check, of each card and then of their pipeline. */
int cards_check(const struct cards *cards, struct error *err);

/* The default: as many sequences as the memory holds, from 32 to 1,024. */
int cards_n_slots(const struct cards *cards);

/* The free bytes of the roomiest; 0 without a survey. */
size_t cards_most_free(const struct cards *cards);

/* After a failure to load: if the cards are too small, adds how many the model needs. Returns -1.
 */
int cards_advise(const struct cards *cards, struct error *err);

/* As kv_budget_divide, where the demand's bytes are spread over N_CARDS like their free memory. It
 * takes fewer if one card's layers would need more than that card's part. */
int cards_divide_memory(uint64_t *out, struct engine_model *models, int n_models, int n_cards,
                        struct kv_demand demand, struct error *err);

#endif
