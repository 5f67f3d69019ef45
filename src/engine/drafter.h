/* Decides which sequences get a draft, from which stage and how long. Checking a draft takes rows,
 * which cost little while a step waits for memory. Each draft is cut where its next token is no
 * longer likely enough to pay for itself, by the timings of steps and the acceptance so far. */
#ifndef ALIGN_ENGINE_DRAFTER_H
#define ALIGN_ENGINE_DRAFTER_H

#include "engine/step.h"

enum {
    DRAFTER_MAX_ROWS = 128 /* drafted tokens in a step */
};

struct drafter;

/* For the model whose CACHE that is. Counts its work in STATS[n_stages]. */
struct drafter *drafter_new(struct cache *cache, const struct engine_config *config,
                            struct engine_stage_stats *stats);
void drafter_free(struct drafter *drafter);

/* The rows that drafts may add to a step of N_ROWS. */
int drafter_spare_rows(const struct drafter *drafter, int n_rows);

/* BATCH has run, and took SECONDS. */
void drafter_time_step(struct drafter *drafter, const struct batch *batch, double seconds);

/* For the `leaving` of the model's batches; NULL if no stage reads its hidden states. */
float *drafter_hidden_room(const struct drafter *drafter);

/* Shows such a stage every STEP that has ended, before its RESULTS are reported. */
int drafter_follow(struct drafter *drafter, const struct step *step,
                   const struct pick_result *results, struct error *err);

/* Sets n_draft, and writes that many tokens, for each of the decoding SEQUENCES. The array is
 * used as scratch. */
int drafter_propose(struct drafter *drafter, struct sequence **sequences, int n_sequences,
                    int n_spare_rows, struct error *err);

/* Ends the round: N_CHECKED tokens of the draft were run, and N_ACCEPTED were right. */
void drafter_settle(struct drafter *drafter, struct sequence *sequence, int n_checked,
                    int n_accepted);

/* Frees what the stages hold for SEQUENCE. */
void drafter_forget(struct drafter *drafter, struct sequence *sequence);

#endif
