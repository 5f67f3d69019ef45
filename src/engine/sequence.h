/* One request on its way through the engine. */
#ifndef ALIGN_ENGINE_SEQUENCE_H
#define ALIGN_ENGINE_SEQUENCE_H

#include <sys/param.h>

#include "engine/cache.h"
#include "engine/tally.h"

struct sequence {
    struct engine_request request; /* with the copies below, and given tokens counted as new */
    void *owner;
    int n_vocab;

    /* [n_prompt + n_new]. Past the reported ones lie the forced tokens, or a draft, or a
     * TOKEN_FROM_PICK that the step in flight will replace. */
    int32_t *tokens;
    int32_t *banned;
    struct logit_bias *biases;
    struct tally *tally; /* from its first pick on, if it has penalties or biases */
    float mu;            /* mirostat's state after the reported tokens */
    int n_asked;         /* new tokens that the steps built so far pick, drafts aside */
    int n_reported;      /* to the listener */
    bool begun;          /* has been admitted before */
    bool caught_up;      /* is generating, with its prefill behind it */
    int n_guided;        /* the leading tokens that request.guide_state has behind it */
    struct context context;
    struct sequence *next; /* in the queue */

    /* The draft of this round, and what the stages keep between rounds. */
    int n_draft, draft_stage, draft_class;
    bool last_draft_held; /* all of it was accepted */
    struct trail *trail;  /* the lookup's */
    float *hidden;        /* for an MTP head: the model's state that gave the last token */
    struct context stage_contexts[ENGINE_MAX_STAGES];
};

struct sequence *sequence_new(const struct engine_request *request, int n_vocab, void *owner);

/* Its contexts must be closed. */
void sequence_free(struct sequence *sequence);

/* The positions that it will have computed when it ends by length. */
static inline int sequence_max_tokens(const struct sequence *sequence)
{
    return sequence->request.n_prompt + sequence->request.n_new - 1;
}

/* The leading tokens that will never change. */
static inline int sequence_n_final(const struct sequence *sequence)
{
    const struct engine_request *request = &sequence->request;

    return request->n_prompt +
           (request->forced ? request->n_new : MAX(sequence->n_reported, request->n_given));
}

/* Whether it has asked for a token that it was neither given nor forced to take. */
static inline bool sequence_is_generating(const struct sequence *sequence)
{
    return !sequence->request.forced && sequence->n_asked > sequence->request.n_given;
}

/* The position whose row gives its next token. */
static inline int sequence_pick_position(const struct sequence *sequence)
{
    return sequence->request.n_prompt + sequence->n_asked - 1;
}

/* The positions that can be computed without another token being picked first. */
static inline int sequence_n_runnable(const struct sequence *sequence)
{
    if (sequence->request.forced || sequence->n_asked == sequence->request.n_new)
        return sequence_max_tokens(sequence);
    return sequence->request.n_prompt + MAX(sequence->n_asked, sequence->request.n_given);
}

/* Whether a pick depends on those before it, so that they must have been reported by then. */
bool sequence_looks_back(const struct sequence *sequence);

/* Fills MASK with what its guide allows after its first N_TOKENS, which may end in a draft and
 * must not be fewer than the final ones of an earlier call. False if all ids are free. */
bool sequence_allow(uint32_t *mask, struct sequence *sequence, int n_tokens);

/* How many tokens the prompts of the two start with alike. */
int sequence_common_prefix(const struct sequence *a, const struct sequence *b);

#endif
