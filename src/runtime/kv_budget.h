/* Shares the memory for keys, values and recurrent states between a model and its draft models. */
#ifndef ALIGN_RUNTIME_KV_BUDGET_H
#define ALIGN_RUNTIME_KV_BUDGET_H

#include "engine/engine.h"

struct kv_demand {
    const struct engine_config *config;
    int max_seq_len;    /* of most sequences; one may be as long as the model allows */
    uint64_t max_bytes; /* that may be used */
};

/* Sets the numbers of pages and states of the loaded MODELS, the first of which is the model
 * itself, and *OUT to their bytes: no more than all slots could fill. Fails with status 75 if not
 * even one page of each pool fits. */
int kv_budget_divide(uint64_t *out, struct engine_model *models, int n_models,
                     const struct kv_demand *demand, struct error *err);

#endif
