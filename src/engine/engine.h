/* Runs many sequences through one backend: continuous batching over a paged cache, with shared
 * prefixes, preemption and drafts. It sees token ids, never text or tensors, and nothing in an
 * engine_config changes a token or a log-probability.
 *
 *     engine_limits, load and reserve the backends, engine_new,
 *     { engine_add..., engine_step }..., engine_free
 *
 * Engines may use a backend one after another, and each starts with an empty cache. */
#ifndef ALIGN_ENGINE_ENGINE_H
#define ALIGN_ENGINE_ENGINE_H

#include "plan/backend.h"

enum {
    ENGINE_MAX_STAGES = 4,
    ENGINE_MAX_DRAFT_TOKENS = 32,
    ENGINE_ANSWER_END = -1,
};

/* A loaded backend and what was reserved on it. */
struct engine_model {
    struct backend *backend;
    int n_vocab;
    int n_labels;   /* the width of a classifier's logits; 0 where they are n_vocab wide */
    int head_width; /* of the hidden states, if this is the model's MTP head; else 0 */
    struct backend_limits limits;
    int n_pages;
    int n_window_pages; /* 0 for a model without windows */
    int n_states;       /* 0 for a model without recurrent layers */
    int n_idle_pages;   /* unused prefixes to keep in each pool before more memory is touched */
    struct plan_cost cost;
    size_t card_bytes; /* that one more GPU would bring; 0 unless the GPUs limit the pages */
};

enum engine_mode {
    ENGINE_CONTINUOUS,
    ENGINE_BUCKETED, /* static batches: admit, prefill all, decode until all have ended */
    ENGINE_NO_CACHE, /* every token from the whole sequence again */
};

/* The reference modes neither share prefixes nor draft. */
struct engine_config {
    enum engine_mode mode;
    int n_slots;
    int prefill_chunk; /* prompt tokens in a step, over all sequences */
    bool prefix_cache;
    bool no_graphs;

    /* Each stage is asked in turn until one has a draft: a model, or NULL for lookup. One of them
     * may be an MTP head. */
    int n_stages;
    const struct engine_model *stages[ENGINE_MAX_STAGES];
    int draft_tokens; /* the most in one round */

    /* For gates and tests. */
    bool always_draft;  /* at full length, whether or not it pays */
    bool scatter_pages; /* hand pages out in another order */
};

/* Limits the tokens that may come next. Its state follows from the tokens alone, so the engine can
 * follow it through drafted and forced ones, which may be any below n_vocab. */
struct engine_guide {
    uint64_t (*advance)(const void *context, uint64_t state, int32_t id);

    /* Fills MASK with a bit for each of n_vocab ids, id i in bit i % 32 of word i / 32, and sets
     * that of at least one id that is not banned. Or returns false, which leaves all free. */
    bool (*allow)(uint32_t *mask, const void *context, uint64_t state);
    const void *context; /* must last until the sequence ends or is dropped */
};

/* One sequence. It generates up to n_new tokens, or, if `forced` is set, is given them and reports
 * what the model makes of each, with no decoding. All ids must be below n_vocab. */
struct engine_request {
    const int32_t *prompt;
    int n_prompt; /* at least 1 */

    /* The last n_given ids of the prompt, fewer than all, are tokens that this sequence generated
     * in an earlier run. The n_new that follow are those that it would have gone on with. */
    int n_given;

    const int32_t *forced;
    int n_new;        /* at least 1; n_prompt + n_new - 1 is at most the limits' max_positions */
    uint64_t overlay; /* the id of one that stays attached while the sequence lasts, or 0 */
    struct sampling sampling;
    struct engine_guide guide; /* zeroed for none */
    uint64_t guide_state;      /* before the given tokens */
    const int32_t *banned; /* distinct ids that cannot be among the first n_banned_steps tokens */
    int n_banned, n_banned_steps;
    const struct logit_bias *biases; /* of distinct ids */
    int n_biases;
    int penalty_window; /* penalties count only this many of the last tokens; 0 for all */
    bool want_logprob, want_logits;
    bool processed_logprobs; /* as in a pick */
    int n_top;

    /* Earlier answers to draft from, each followed by ENGINE_ANSWER_END. They are not copied, and
     * must last until the sequence ends or is dropped. */
    const int32_t *answers;
    int n_answer_tokens;
};

/* Valid during the callback. */
struct engine_token {
    int32_t id;     /* the sequence's next token */
    int32_t picked; /* what the sampler chose, which is `id` unless that was forced */
    float logprob;  /* of `id`, if wanted */
    const struct top_logprob *top;
    const float *logits;
};

enum engine_end {
    ENGINE_END_STOPPED, /* on_token said so */
    ENGINE_END_LENGTH,
    ENGINE_END_INVALID, /* the logits were not finite */
};

/* Called from engine_step, and may not call the engine. */
struct engine_listener {
    bool (*on_token)(void *owner, const struct engine_token *token); /* false ends the sequence */
    void (*on_end)(void *owner, enum engine_end end);
};

struct engine_stage_stats {
    uint64_t n_rounds; /* drafts that were checked */
    uint64_t n_drafted[ENGINE_MAX_DRAFT_TOKENS], n_accepted[ENGINE_MAX_DRAFT_TOKENS];
    double seconds;
};

struct engine_stats {
    uint64_t prompt_tokens;        /* forced tokens and shared ones too */
    uint64_t shared_prompt_tokens; /* found in the cache when their sequence began */
    uint64_t generated_tokens, accepted_draft_tokens;
    uint64_t n_steps, n_preemptions;
    uint64_t n_rows, n_picks; /* as computed, so with recomputation and rejected drafts */
    uint64_t n_keys_seen;     /* over all rows, as if no layer had a window */
    uint64_t n_keys_read;     /* the same, once a span */
    size_t peak_kv_bytes;     /* of pages and recurrent states in use */
    struct engine_stage_stats stages[ENGINE_MAX_STAGES];
};

struct engine;

/* What a backend must be loaded with to serve CONFIG, or any config with smaller numbers. */
struct backend_limits engine_limits(const struct engine_config *config, int max_positions,
                                    int max_top);

/* The state slots that a recurrent model can use under CONFIG; it runs with as few as one. */
int engine_states_wanted(const struct engine_config *config);

/* The most tokens of one sequence that the pools can hold; its last token needs no room. */
int engine_room(const struct engine_model *model);

/* MODEL and the stages' models must outlive the engine. */
struct engine *engine_new(const struct engine_model *model, const struct engine_config *config,
                          struct engine_listener listener);

/* Drops what is unfinished without a callback. Accepts NULL. */
void engine_free(struct engine *engine);

/* Queues a copy of REQUEST; sequences start in this order. Fails, with STATUS_TRY_LATER, if the
 * pages could not hold it even alone. */
int engine_add(struct engine *engine, const struct engine_request *request, void *owner,
               struct error *err);

/* Drops OWNER's sequences, waiting or running, without a callback, and frees their pages. A step
 * that is in flight for them still has to end before the engine is idle. */
void engine_cancel(struct engine *engine, void *owner);

int engine_n_waiting(const struct engine *engine);
bool engine_is_idle(const struct engine *engine);

/* Runs one step. After a failure only engine_free is safe. */
int engine_step(struct engine *engine, struct error *err);

const struct engine_stats *engine_stats(const struct engine *engine);

#endif
