/* One row in the making: a completion being generated, a continuation being scored, a sequence
 * being classified, or the error of a bad request. The engine runs it as one sequence, or as one
 * for each window of a rolling text. The runner makes, submits and frees samples; its client reads
 * them. */
#ifndef ALIGN_JOB_SAMPLE_H
#define ALIGN_JOB_SAMPLE_H

#include "job/check.h"

struct sample {
    struct checked_request *checked;
    int64_t number; /* the row's `sample`: from 0, or ROW_NO_SAMPLE for a bad request */
    uint64_t place; /* among all the samples of a run, from 0 */
    void *tag;      /* the client's */

    size_t n_tokens;  /* generated or scored so far */
    const char *code; /* NULL, or that of its error row */
    char *message;    /* with `code`: "FILE:LINE: what is wrong" */

    /* The rest is for sample.c and the runner. */
    struct token_list ids; /* the prompt, then the tokens to score, or those claimed or given */
    size_t n_prompt;
    struct token_list answers; /* earlier ones, to draft from */
    struct sample_part *parts; /* its sequences */
    size_t n_parts, n_submitted, n_ended;
    uint64_t first_part; /* among all that the engine was given */

    /* [capacity] each, the last two times n_top. */
    size_t capacity;
    int32_t *tokens, *top_ids;
    float *logprobs, *top_logprobs;

    struct completion *completion; /* NULL unless it generates */
    float *logits;                 /* a classifier's */
    bool is_greedy;
};

extern const struct engine_listener sample_listener;

/* Holds CHECKED until it is freed. */
struct sample *sample_new(struct checked_request *checked, int64_t number);

/* Its sequences must have ended or been cancelled, or their engine been freed. Accepts NULL. */
void sample_free(struct sample *sample);

/* Before it is submitted, a completion may be given one of these two. All ids must be the model's.
 *
 * sample_claim checks in one prefill that it generates CLAIM. It keeps what the sampler picks, so
 * its row is the one that generating gives, but ends at the first pick that is not the claimed one.
 *
 * sample_continue takes EARLIER for the start of its output, and generates only what is missing. */
void sample_claim(struct sample *sample, const struct token_list *claim);
void sample_continue(struct sample *sample, const struct row_tokens *earlier);

static inline bool sample_has_more(const struct sample *sample)
{
    return sample->n_submitted < sample->n_parts;
}

static inline bool sample_is_done(const struct sample *sample)
{
    return sample->n_ended == sample->n_parts;
}

static inline bool sample_is_last(const struct sample *sample)
{
    return sample->number + 1 == sample->checked->n_samples;
}

/* Adds its next sequence to ENGINE, which has sample_listener. Fails as engine_add does. */
int sample_submit(struct sample *sample, struct engine *engine, struct error *err);
void sample_cancel(struct sample *sample, struct engine *engine);

/* The start of a completion's answer that no later token can change, and of its thinking, which is
 * NULL while there is none. */
const char *sample_text(size_t *length, const struct sample *sample);
const char *sample_reasoning(size_t *length, const struct sample *sample);

/* What its row starts with. */
struct row_head sample_head(const struct sample *sample, struct sharding shard);

/* Appends the row of a sample that is done. */
void sample_write(struct buffer *line, const struct sample *sample, struct sharding shard);

#endif
