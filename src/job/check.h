/* A request that has been checked against a job, with the params that hold for it. */
#ifndef ALIGN_JOB_CHECK_H
#define ALIGN_JOB_CHECK_H

#include "job/job.h"

struct checked_request {
    const struct job *job;
    struct request *request; /* a bad one has its `code` set, and no samples */
    struct params params;
    bool own_seed;
    uint64_t overlay;               /* its adapter's, as in job/runtime_adapter.h, or 0 */
    struct id_list stop_ids;        /* that end a completion; distinct */
    struct constraint *constraint;  /* or NULL */
    struct markers markers;         /* where the params have a use for them */
    const struct lexicon *spelling; /* with special tokens; where a guide follows the thinking */
    int64_t n_samples;              /* completions or continuations */
    bool is_truncated;              /* some sample does not read the whole prompt */
    char digest[DIGEST_HEX_SIZE];   /* a row's `request` */

    struct arena arena;
    int n_holders;
};

/* Takes REQUEST, and makes it a bad one if it cannot be run. The caller is the first holder. */
struct checked_request *check_request(struct request *request, const struct job *job);

/* It is freed when the last holder lets go. checked_release accepts NULL. */
struct checked_request *checked_hold(struct checked_request *checked);
void checked_release(struct checked_request *checked);

bool checked_stops_at(const struct checked_request *checked, int32_t id);

/* Sets OUT, which the caller frees, to the ids that the model reads before sample SAMPLE: the
 * prompt, the context or the sequence to classify, cut if it is too long and that was asked for.
 * Fails, with the message of a prompt_too_long row, if they do not fit. */
int checked_prompt(struct token_list *out, const struct checked_request *checked, int64_t sample,
                   struct error *err);

/* Lays the `max_tokens` and `params` of RECORD over the zeroed LAYER. Fails with status 65. */
int check_read_params(struct params *layer, struct arena *arena, const struct json *record,
                      struct error *err);

/* The digest that the request would have under PARAMS. */
void checked_digest(char out[DIGEST_HEX_SIZE], const struct checked_request *checked,
                    const struct params *params);

#endif
