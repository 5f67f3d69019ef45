/* Drafts from the model's own MTP head. Its row at position p takes the model's hidden state there
 * and the token at p + 1, and gives the token at p + 2, with a hidden state for a further guess.
 *
 * It runs over every step of the model, and keeps its keys in pages with the numbers of the
 * model's. So it needs no cache of its own, and what the model shares or computes again, it does
 * too. The last key of a shared prefix may be that of another next token, which can only cost a
 * draft. */
#ifndef ALIGN_ENGINE_DRAFT_HEAD_H
#define ALIGN_ENGINE_DRAFT_HEAD_H

#include "engine/draft_model.h"

struct draft_head;

/* HEAD has as many pages as the model whose CACHE this is. */
struct draft_head *draft_head_new(const struct engine_model *head, struct cache *cache,
                                  const struct engine_config *config);
void draft_head_free(struct draft_head *draft);

/* For the `leaving` of the model's batches. */
float *draft_head_room(const struct draft_head *draft);

/* The model's STEP has ended with RESULTS, which have not been reported yet. */
int draft_head_follow(struct draft_head *draft, const struct step *step,
                      const struct pick_result *results, struct error *err);

/* As draft_model_propose. */
int draft_head_propose(struct draft_head *draft, const struct draft_order *orders, int n_orders,
                       struct error *err);

#endif
