/* A backend without a model. What it picks is a hash of all that it can reach through the page
 * table and the state slots, so a wrong page, state, step or penalty changes the result. It fails
 * the test when a batch breaks a rule of plan/batch.h. */
#ifndef ALIGN_TESTS_FAKE_BACKEND_H
#define ALIGN_TESTS_FAKE_BACKEND_H

#include "engine/engine.h"

enum {
    FAKE_VOCAB = 23,
    FAKE_POISON = FAKE_VOCAB - 1, /* makes all later logits invalid */
    FAKE_WINDOW_PAGE_BYTES = 1000 /* a page of the other pool has 1 */
};

struct fake_options {
    int n_pages, n_states, n_idle_pages, max_in_flight, free_rows;
    int n_cards;                /* above 1, a pipeline, whatever max_in_flight says */
    int window, n_window_pages; /* of a second layer, which checks each key that it sees */
    bool forgetful;             /* as a draft model: right only where the last token decides */
};

void fake_open(struct engine_model *model, const struct engine_config *config,
               const struct fake_options *options);

/* One more than the highest page that was written, in each pool. */
int fake_pages_touched(const struct engine_model *model);
int fake_window_pages_touched(const struct engine_model *model);

/* The turns that a pipeline's first card sat idle: a step spends one turn on each card. Those
 * after the last step are not counted. */
int fake_idle_turns(const struct engine_model *model);

/* What follows TOKENS[N], worked out from them alone. */
struct pick_result fake_expect(const int32_t *tokens, int n, const struct engine_request *request,
                               bool recurrent, float mu);

#endif
