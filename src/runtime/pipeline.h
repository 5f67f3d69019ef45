/* One model over several GPUs: a backend that gives each card a slice of the plan. A step passes
 * through the cards in turn, so it takes as many steps as cards to keep them all busy. Every card
 * has the same pages and state slots, each for its own layers. */
#ifndef ALIGN_RUNTIME_PIPELINE_H
#define ALIGN_RUNTIME_PIPELINE_H

#include "plan/backend.h"

/* Opens the options->n_cards GPUs with these ORDINALS. Its numerics are one card's, and it fails
 * with status 69 if the cards differ in those. Its free_bytes is the sum of theirs, though pages
 * run out as soon as one card is full. */
int pipeline_open(struct backend **out, const struct backend_options *options, const int *ordinals,
                  struct error *err);

/* Card INDEX of a pipeline. Any other backend is its own only card. */
struct backend *pipeline_card(struct backend *backend, int index);

/* Fills OUT[N_CARDS] with all that is free on each card of BACKEND, which is on GPUs. */
int pipeline_survey(size_t *out, struct backend *backend, int n_cards, struct error *err);

#endif
