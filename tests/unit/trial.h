/* Seeded trials that hold backends against tests/unit/scalar.h, bit for bit, through the backend
 * interface alone. Each fails with the first difference, or with a backend's own error. */
#ifndef ALIGN_TESTS_UNIT_TRIAL_H
#define ALIGN_TESTS_UNIT_TRIAL_H

#include "model/synthetic_forms.h"
#include "plan/backend.h"

/* A trial sets numerics, kv_dtype and int8 in the options, and leaves the rest. */
struct subject {
    int (*open)(struct backend **out, const struct backend_options *options, struct error *err);
    struct backend_options options;
};

struct model_trial {
    struct model_shape shape;
    enum dtype dtype, kv_dtype;
    bool int8;
    int n_tokens; /* of the longest sequence */
    int max_rows; /* of a step */
    uint64_t seed;
    struct packed_form packing; /* with CODE_NONE for none */
    int rank;                   /* of an adapter, or 0 */
    bool dora;
    bool block; /* under those numerics */
};

/* A small model of odd sizes. The seeds take the families in turn; some add codes or an adapter. */
struct model_trial trial_random_model(uint64_t seed);

/* The same, made smaller for the slow stand-in unless the environment asks for more. */
struct model_trial trial_cuda_model(uint64_t seed);

/* ALIGN_TEST_SEEDS, if that is set. */
int trial_n_seeds(int usual);

/* For the caller to free. */
struct synthetic *trial_new_model(const struct model_trial *trial);

/* Compares the logits of a few sequences, cut into random spans over shuffled pages. Sequences
 * share pages within a step, states move between slots, and drafts are taken back. Unless the head
 * is tied, pages and states start out full of NaN, and so do the ends of some drafts. */
int trial_run_model(const struct model_trial *trial, const struct subject *subjects, int n_subjects,
                    struct error *err);

/* A plan whose logits are row TOKEN of TABLE[N_ROWS][N_VOCAB], which it borrows. */
void trial_plan_of_logits(struct plan *out, const float *table, int n_rows, int n_vocab);

/* Compares picks under random settings, from flat, peaked, tied, extreme and broken rows. */
int trial_run_picks(int n_vocab, int n_picks, uint64_t seed, const struct subject *subjects,
                    int n_subjects, struct error *err);

/* Opens, loads and reserves. Close *OUT after a failure too. */
int subject_start(struct backend **out, const struct subject *subject, const struct plan *plan,
                  const struct backend_limits *limits, int n_pages, int n_states,
                  struct error *err);

/* Adds to ERR which subject it was. */
int subject_blame(const struct subject *subject, struct error *err);

#endif
