/* A batch being put together, and whom its results belong to. */
#ifndef ALIGN_ENGINE_STEP_H
#define ALIGN_ENGINE_STEP_H

#include "engine/sequence.h"

/* One for each span. */
struct step_entry {
    struct sequence *sequence; /* NULL once it has ended */
    int first_pick, n_picks;
    int n_draft;
};

struct step {
    const struct engine_model *model;
    struct batch batch;
    int32_t *tokens;
    struct span *spans;
    struct step_entry *entries;
    struct pick *picks;
    struct adjustment *adjustments;
    size_t adjustments_capacity;
    float *logits;   /* a row for each of max_picks, once a request wants them */
    uint32_t *masks; /* likewise */
};

void step_init(struct step *step, const struct engine_model *model);
void step_release(struct step *step);
void step_clear(struct step *step);

/* Appends SPAN, with SEQUENCE's tokens for it. */
struct step_entry *step_add_span(struct step *step, struct sequence *sequence, struct span span);

/* Picks at POSITION, in the last span, the token that SEQUENCE's sampling gives there. With REPORT
 * it also asks for the log-probabilities that the request wants. */
void step_add_pick(struct step *step, struct sequence *sequence, int position, bool report);

#endif
